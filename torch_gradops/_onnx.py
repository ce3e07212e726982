"""Writes our ops as standard ONNX operators, for `torch.onnx.export`.

Each function takes the arguments of the public one that it is named after.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ._conv import same_padding
from ._sizes import as_ints


def translate(name: str, *arguments: Any) -> Tensor:
    if name not in globals():
        raise NotImplementedError(f"{name}: ONNX has no operator for it")
    return globals()[name](*arguments)


def _planar(images: Tensor, data_format: str) -> Tensor:
    return images.permute(0, 3, 1, 2) if data_format == "NHWC" else images


def _restored(images: Tensor, data_format: str) -> Tensor:
    return images.permute(0, 2, 3, 1) if data_format == "NHWC" else images


def _floating(x: Tensor) -> Tensor:
    return x if x.is_floating_point() else x.float()


def _scale(x: Tensor, sources: Any, targets: Any) -> Tensor:
    numbers = [x.new_full((), side, dtype=torch.float32) for side in (sources, targets)]
    return numbers[0] / numbers[1].clamp(min=1)


def _gather_nearest(
    x: Tensor, axis: int, count: int, rule: str, factor: float | None = None
) -> Tensor:
    """ONNX's own nearest resize rounds differently, and picks other pixels for some sizes."""
    sources, inset = x.shape[axis], int(rule == "align_corners")
    scale = _scale(x, 1 / factor, 1) if factor else _scale(x, sources - inset, count - inset)
    at = (torch.arange(count, device=x.device).float() + 0.5 * (rule == "half_pixel")) * scale
    index = at.long() + (at - at.floor() >= 0.5).long() * inset
    return x.index_select(axis, index.clamp(max=sources - 1))


def _gather_bicubic(x: Tensor, axis: int, count: int) -> Tensor:
    """TensorFlow rounds its positions to 1/1024 of a pixel, and ONNX's own resize does not."""
    sources, centres = x.shape[axis], torch.arange(count, device=x.device).double() + 0.5
    at = (centres * _scale(x, sources, count).double() - 0.5).float()
    at = (at * 1024).round() / 1024
    taps = at.floor() + torch.arange(-1, 3, device=x.device)[:, None]
    gap, inside = (taps - at).abs(), taps.long().clamp(0, sources - 1)
    near, far = (1.5 * gap - 2.5) * gap * gap + 1, ((2.5 - 0.5 * gap) * gap - 4) * gap + 2
    weights = torch.where(gap < 1, near, far) * (inside == taps)
    weights = (weights / weights.sum(0)).to(x.dtype)
    rows = x.movedim(axis, -1)
    terms = [rows.index_select(-1, inside[tap]) * weights[tap] for tap in range(4)]
    return sum(terms[1:], terms[0]).movedim(-1, axis)


def _blend(x: Tensor, size: Any, **attributes: Any) -> Tensor:
    shape = [*x.shape[:2], *as_ints(size)]
    sizes = torch.stack([torch.scalar_tensor(side, dtype=torch.int64) for side in shape])
    x = _floating(x)
    return torch.onnx.ops.symbolic(
        "Resize", (x, None, None, sizes), attributes, dtype=x.dtype, shape=shape
    )


def _rule(align_corners: bool, half_pixel_centers: bool) -> str:
    return (
        "align_corners" if align_corners else "half_pixel" if half_pixel_centers else "asymmetric"
    )


def resize_nearest_neighbor(
    x: Tensor, size: Any, corners: bool, half: bool, data_format: str
) -> Tensor:
    for axis, count in enumerate(as_ints(size), data_format.index("H")):
        x = _gather_nearest(x, axis, count, _rule(corners, half))
    return x


def resize_bilinear(x: Tensor, size: Any, corners: bool, half: bool, data_format: str) -> Tensor:
    options = {"mode": "linear", "coordinate_transformation_mode": _rule(corners, half)}
    return _restored(_blend(_planar(x, data_format), size, **options), data_format)


def resize(x: Tensor, size: Any, method: str, antialias: bool, data_format: str) -> Tensor:
    if method == "nearest":
        return resize_nearest_neighbor(x, size, False, True, data_format)
    if method not in ("bilinear", "bicubic"):
        raise NotImplementedError(f"resize: ONNX has no operator for the method {method!r}")
    if method == "bicubic" and not antialias:
        for axis, count in enumerate(as_ints(size), data_format.index("H")):
            x = _gather_bicubic(_floating(x), axis, count)
        return x
    options = {"mode": method.removeprefix("bi"), "cubic_coeff_a": -0.5}
    edges = dict.fromkeys(("antialias", "exclude_outside"), int(antialias))
    return _restored(_blend(_planar(x, data_format), size, **options, **edges), data_format)


def interpolate(
    x: Tensor, size: Any, factors: Any, mode: str, corners: Any, recompute: Any, antialias: bool
) -> Tensor:
    if not mode.startswith("nearest") and not antialias:
        return F.interpolate(x, size, factors, mode, corners, recompute)
    factors = factors or [None] * (x.dim() - 2)
    pairs = zip(x.shape[2:], factors, strict=True)
    sides = (
        [torch.sym_int(n * f) for n, f in pairs] if size is None else as_ints(size, len(factors))
    )
    if antialias:
        if corners or (size is None and not recompute):
            raise NotImplementedError(
                "interpolate: ONNX has antialias only by size, without align_corners"
            )
        return resize(x, sides, mode, True, "NCHW")
    rule = "asymmetric" if mode == "nearest" else "half_pixel"
    for axis, (count, factor) in enumerate(zip(sides, factors, strict=True), 2):
        x = _gather_nearest(x, axis, count, rule, None if recompute else factor)
    return x


def _pair(values: Any, data_format: str) -> list[int]:
    numbers, first = as_ints(values), data_format.index("H")
    return numbers[first : first + 2] if len(numbers) == 4 else (numbers * 2)[:2]


class _Window:
    """A sliding window's attributes along the height and width."""

    def __init__(
        self,
        kernel: Any,
        strides: Any,
        padding: str,
        explicit: Any,
        dilations: Any,
        data_format: str,
    ) -> None:
        self.strides, self.dilations = _pair(strides, data_format), _pair(dilations, data_format)
        self.spans = [(k - 1) * d + 1 for k, d in zip(kernel, self.dilations, strict=True)]
        self.same, first = padding.upper() == "SAME", 2 * data_format.index("H")
        self.explicit = (explicit or [0] * 8)[first : first + 4]

    def pads(self, sides: Any) -> list[Any]:
        """Return top, bottom, left and right."""
        if not self.same:
            return list(self.explicit)
        axes = zip(sides, self.spans, self.strides, strict=True)
        return [amount for axis in axes for amount in same_padding(*axis)]

    def padded(self, x: Tensor, value: float = 0) -> Tensor:
        top, bottom, left, right = self.pads(x.shape[2:])
        return F.pad(x, (left, right, top, bottom), value=value)


def _oihw(filter: Tensor, filter_format: str) -> Tensor:
    return filter.permute(3, 2, 0, 1) if filter_format == "HWIO" else filter


def conv2d(x: Tensor, filter: Tensor, bias: Any, *attributes: Any) -> Tensor:
    strides, padding, explicit, dilations, data_format, filter_format, _ = attributes
    x, filter = _planar(x, data_format), _oihw(filter, filter_format)
    window = _Window(filter.shape[2:], strides, padding, explicit, dilations, data_format)
    groups = x.shape[1] // filter.shape[1]
    return _restored(
        F.conv2d(window.padded(x), filter, bias, window.strides, 0, window.dilations, groups),
        data_format,
    )


def depthwise_conv2d(x: Tensor, filter: Tensor, bias: Any, *attributes: Any) -> Tensor:
    return conv2d(x, filter.flatten(2).unsqueeze(2), bias, *attributes, "HWIO", True)


def conv2d_transpose(x: Tensor, filter: Tensor, bias: Any, size: Any, *attributes: Any) -> Tensor:
    strides, padding, explicit, dilations, data_format, filter_format, _ = attributes
    x, filter = _planar(x, data_format), _oihw(filter, filter_format)
    window, groups = (
        _Window(filter.shape[2:], strides, padding, explicit, dilations, data_format),
        1,
    )
    axes = list(zip(x.shape[2:], window.spans, window.strides, strict=True))
    if size is None:
        cuts = window.explicit[0] + window.explicit[1], window.explicit[2] + window.explicit[3]
        valid = padding.upper() == "VALID"
        sides = [
            n * t if window.same else n * t + max(e - t, 0) if valid else (n - 1) * t + e - cut
            for (n, e, t), cut in zip(axes, cuts, strict=True)
        ]
    else:
        sides = _pair(size, data_format)
        if len(shape := as_ints(size)) == 4:
            groups = shape[data_format.index("C")] // filter.shape[1]
    full = F.conv_transpose2d(x, filter, None, window.strides, 0, 0, groups, window.dilations)
    top, _, left, _ = window.pads(sides)
    full = F.pad(
        full, (-left, sides[1] + left - full.shape[3], -top, sides[0] + top - full.shape[2])
    )
    return _restored(full if bias is None else full + bias[:, None, None], data_format)


def conv2d_backprop_input(size: Any, filter: Tensor, grad: Tensor, *attributes: Any) -> Tensor:
    return conv2d_transpose(grad, filter, None, size, *attributes)


def max_pool2d(x: Tensor, ksize: Any, strides: Any, padding: str, data_format: str) -> Tensor:
    window = _Window(_pair(ksize, data_format), strides, padding, None, 1, data_format)
    padded = window.padded(_planar(x, data_format), -torch.inf)
    return _restored(F.max_pool2d(padded, window.spans, window.strides), data_format)


def avg_pool2d(x: Tensor, ksize: Any, strides: Any, padding: str, data_format: str) -> Tensor:
    x = _planar(x, data_format)
    window = _Window(_pair(ksize, data_format), strides, padding, None, 1, data_format)
    sums, counts = (
        F.avg_pool2d(window.padded(y), window.spans, window.strides)
        for y in (x, torch.ones_like(x[:1, :1]))
    )
    return _restored(sums / counts, data_format)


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
