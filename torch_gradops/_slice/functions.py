"""TensorFlow's StridedSlice, its gradient, and NumPy's basic indexing on top of them."""

import operator
from typing import Any

import torch
from torch import Tensor

from .._onnx import lacks
from .._recording import recorded, recording
from .._sizes import as_ints
from . import onnx

Vector = list[int] | Tensor
_FAR = 2**62  # past any axis, and still an int64


@torch.jit.unused
def _check_tensors(op: str, names: tuple[str, ...], vectors: tuple[Any, ...]) -> None:
    first = None
    for name, vector in zip(names, vectors, strict=True):
        if type(vector) is list or not isinstance(vector, Tensor):
            continue
        if vector.dtype not in (torch.int32, torch.int64):
            raise TypeError(f"{op}: {name} must be int32 or int64, got {vector.dtype}")
        if vector.dim() != 1:
            raise ValueError(f"{op}: {name} must be 1-D, got shape {list(vector.shape)}")
        first = first or (name, vector.dtype)
        if vector.dtype != first[1]:
            raise TypeError(
                f"{op}: {first[0]} and {name} must have one integer type, "
                f"got {first[1]} and {vector.dtype}"
            )


def _strides(strides: Vector | None, count: int) -> list[int]:
    return [1] * count if strides is None else as_ints(strides)


@recorded(onnx.strided_slice)
def strided_slice(
    input: Tensor,
    begin: Vector,
    end: Vector,
    strides: Vector | None = None,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Tensor:
    """Return a slice as a new tensor, by the rules of `tf.strided_slice`.

    `begin`, `end` and `strides` are lists, or 1-D int32 or int64 tensors on any device. Their
    entries are Python's ranges, negative strides included. Bit `i` of each mask changes entry `i`.

    Args:
        begin_mask: Start from the extreme.
        end_mask: Run to the extreme.
        ellipsis_mask: Stand for all the axes that the other entries leave.
        new_axis_mask: Insert an axis of size 1.
        shrink_axis_mask: Take the index `begin`, and drop the axis.
    """
    masks = (begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
    if not torch.jit.is_scripting():
        _check_tensors("strided_slice", ("begin", "end", "strides"), (begin, end, strides))
    starts = as_ints(begin)
    return torch.ops.torch_gradops.strided_slice(
        input, starts, as_ints(end), _strides(strides, len(starts)), *masks
    )


@recorded(lacks("strided_slice_grad"))
def strided_slice_grad(
    shape: Vector,
    begin: Vector,
    end: Vector,
    strides: Vector | None,
    dy: Tensor,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Tensor:
    """Return zeros of `shape`, with `dy` in the places that `strided_slice` would take."""
    masks = (begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
    if not torch.jit.is_scripting():
        _check_tensors(
            "strided_slice_grad", ("shape", "begin", "end", "strides"), (shape, begin, end, strides)
        )
    starts = as_ints(begin)
    return torch.ops.torch_gradops.strided_slice_grad(
        dy, as_ints(shape), starts, as_ints(end), _strides(strides, len(starts)), *masks
    )


def _integer(value: Any) -> Any:
    """Return an index as an integer, or as the tensor or symbol that a tracer follows."""
    if type(value) is int:
        return (
            value
            if torch.compiler.is_compiling() or -_FAR < value < _FAR
            else max(-_FAR, min(value, _FAR))
        )
    if isinstance(value, torch.SymInt | torch.fx.Proxy):
        return value
    if isinstance(value, Tensor):
        if value.dim() == 0 and not (value.is_floating_point() or value.dtype == torch.bool):
            return value if torch.jit.is_tracing() else value.item()
    elif (
        not isinstance(value, bool)
        and getattr(value, "ndim", 0) == 0
        and hasattr(value, "__index__")
    ):
        return operator.index(value)
    raise TypeError(f"sliced: an index must be an integer, a slice, None or ..., got {value!r}")


class sliced:
    """NumPy's basic indexing, with negative steps: `sliced(x)[..., ::-1, None, 2]`.

    The result is a new tensor.
    """

    def __init__(self, input: Tensor) -> None:
        self._input = input

    def __getitem__(self, index: Any) -> Tensor:
        items = index if isinstance(index, tuple) else (index,)
        begin, end, strides = [0] * len(items), [0] * len(items), [1] * len(items)
        begin_mask = end_mask = ellipsis_mask = new_axis_mask = shrink_axis_mask = 0
        for entry, item in enumerate(items):
            if isinstance(item, slice):
                if item.start is None:
                    begin_mask |= 1 << entry
                else:
                    begin[entry] = _integer(item.start)
                if item.stop is None:
                    end_mask |= 1 << entry
                else:
                    end[entry] = _integer(item.stop)
                if item.step is not None:
                    strides[entry] = _integer(item.step)
            elif item is Ellipsis:
                ellipsis_mask |= 1 << entry
            elif item is None:
                new_axis_mask |= 1 << entry
            else:
                shrink_axis_mask |= 1 << entry
                begin[entry] = _integer(item)
        masks = (begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
        op = strided_slice if recording() else torch.ops.torch_gradops.strided_slice
        return op(self._input, begin, end, strides, *masks)
