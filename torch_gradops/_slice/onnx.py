"""StridedSlice in ONNX."""

from typing import Any

import torch
from torch import Tensor

from .._sizes import as_ints


def strided_slice(x: Tensor, begin: Any, end: Any, strides: Any, *masks: int) -> Tensor:
    if isinstance(strides, Tensor):
        raise NotImplementedError("strided_slice: ONNX export needs strides as a list")
    begin, end = as_ints(begin), as_ints(end)
    axis = 0  # of x, as it changes
    for entry, step in enumerate(as_ints(strides) if strides else [1] * len(begin)):
        from_edge, to_edge, ellipsis, new_axis, shrink = (mask >> entry & 1 for mask in masks)
        if ellipsis:
            axis = x.dim() - sum(
                not masks[3] >> later & 1 for later in range(entry + 1, len(begin))
            )
        elif new_axis:
            x, axis = x.unsqueeze(axis), axis + 1
        elif shrink:
            x = x.select(axis, begin[entry])
        else:
            bounds = [
                None if masked else bound
                for masked, bound in ((from_edge, begin[entry]), (to_edge, end[entry]))
            ]
            if step < 0:
                x, bounds = (
                    x.flip(axis),
                    [None if bound is None else -1 - bound for bound in bounds],
                )
            x, axis = torch.ops.aten.slice(x, axis, *bounds, abs(step)), axis + 1
    return x
