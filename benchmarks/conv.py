"""Convolution and pooling with SAME padding, against PyTorch's ops plus the padding they need."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import torch_gradops as tg

from .case import LAYOUTS, Case, dtypes_for, noise, short_name
from .measure import median_times
from .report import markdown, milliseconds


def same_padding(x: Tensor, window: int, stride: int) -> tuple[list[int], list[int] | None]:
    """Return the padding that PyTorch's op can add itself and, if lopsided, what `F.pad` must."""
    rows, columns = (max(window - (int(side) - 1) % stride - 1, 0) for side in x.shape[2:])
    if rows % 2 == columns % 2 == 0:
        return [rows // 2, columns // 2], None
    return [0, 0], [columns // 2, columns - columns // 2, rows // 2, rows - rows // 2]


def pad_and_convolve(x: Tensor, w: Tensor, stride: int, dilation: int = 1) -> Tensor:
    even, lopsided = same_padding(x, (int(w.shape[-1]) - 1) * dilation + 1, stride)
    x = F.pad(x, lopsided) if lopsided else x
    return F.conv2d(x, w, None, stride, even, dilation, int(x.shape[1] // w.shape[1]))


def transpose_and_crop(x: Tensor, w: Tensor, bias: Tensor, stride: int) -> Tensor:
    y = F.conv_transpose2d(x, w, bias, stride, (w.shape[-1] - stride) // 2)
    side = x.shape[-1] * stride
    return y if y.shape[-1] == side else y[..., :side, :side]


def pad_and_pool(x: Tensor, kind: str, window: int, stride: int) -> Tensor:
    even, lopsided = same_padding(x, window, stride)
    if kind == "max":
        x = F.pad(x, lopsided, value=-math.inf) if lopsided else x
        return F.max_pool2d(x, window, stride, even)
    if not lopsided:
        return F.avg_pool2d(x, window, stride, even, count_include_pad=False)
    sums, counts = (
        F.avg_pool2d(F.pad(t, lopsided), window, stride)
        for t in (x, x.new_ones(1, 1, *x.shape[2:]))
    )
    return sums / counts


@dataclass
class Layer:
    batch: int  # on a GPU
    channels: int
    side: int
    filters: int | None  # None for a depthwise layer
    taps: int
    stride: int = 1
    dilation: int = 1

    def input_shape(self, device: torch.device) -> tuple[int, ...]:
        batch = self.batch if device.type == "cuda" else min(self.batch // 8, 4)
        return batch, self.channels, self.side, self.side

    def filter_shape(self) -> tuple[int, ...]:
        pair = (self.filters, self.channels) if self.filters else (self.channels, 1)
        return *pair, self.taps, self.taps


CONVOLUTIONS = {
    "depthwise": {
        "dw3_s2": Layer(64, 96, 112, None, 3, 2),
        "dw3": Layer(64, 144, 56, None, 3),
        "dw5_s2": Layer(64, 144, 56, None, 5, 2),
        "dw5": Layer(64, 672, 14, None, 5),
        "dw7": Layer(64, 96, 56, None, 7),
        "dw_atrous": Layer(8, 2048, 33, None, 3, dilation=12),
    },
    "stems": {"stem7_s2": Layer(32, 3, 224, 64, 7, 2), "stem3_s2": Layer(64, 3, 224, 32, 3, 2)},
    "dense, lopsided padding": {"dense3_s2": Layer(32, 128, 56, 128, 3, 2)},
    "dense, even padding": {
        "dense3": Layer(32, 64, 56, 64, 3),
        "atrous3": Layer(8, 256, 65, 256, 3, dilation=12),
    },
}
TRANSPOSED = {
    "up3_s2": Layer(32, 128, 28, 64, 3, 2),
    "up2_s2": Layer(32, 128, 28, 64, 2, 2),
    "to_rgb4_s2": Layer(32, 64, 64, 3, 4, 2),
}
POOLS = {
    "3_s2": Layer(32, 64, 112, None, 3, 2),
    "2_s2": Layer(32, 64, 112, None, 2, 2),
    "2_s1": Layer(32, 512, 13, None, 2),
}


def operands(
    shapes: Sequence[Sequence[int]], device: torch.device, dtype: torch.dtype, layout: str
) -> list[Tensor]:
    return [noise(shape, device, dtype, layout if len(shape) == 4 else "NCHW") for shape in shapes]


def convolution(layer: Layer, device: torch.device) -> tuple:
    return (
        [layer.input_shape(device), layer.filter_shape()],
        partial(tg.conv2d, strides=layer.stride, padding="SAME", dilations=layer.dilation),
        partial(pad_and_convolve, stride=layer.stride, dilation=layer.dilation),
    )


def transposed(layer: Layer, device: torch.device) -> tuple:
    swapped = replace(layer, channels=layer.filters, filters=layer.channels)
    return (
        [layer.input_shape(device), swapped.filter_shape(), (layer.filters,)],
        partial(tg.conv2d_transpose, strides=layer.stride, padding="SAME"),
        partial(transpose_and_crop, stride=layer.stride),
    )


def pooling(kind: str, layer: Layer, device: torch.device) -> tuple:
    ours = getattr(tg, f"{kind}_pool2d")
    return (
        [layer.input_shape(device)],
        partial(ours, ksize=layer.taps, strides=layer.stride, padding="SAME"),
        partial(pad_and_pool, kind=kind, window=layer.taps, stride=layer.stride),
    )


def cases(device: torch.device) -> Iterator[Case]:
    usual, dense = dtypes_for(device), CONVOLUTIONS["dense, even padding"]["dense3"]
    general = {**CONVOLUTIONS["dense, lopsided padding"], "dense3": dense}
    groups = [
        *((group, layers, convolution, usual) for group, layers in CONVOLUTIONS.items()),
        ("general kernels", general, convolution, [torch.float64]),
        ("transposed", TRANSPOSED, transposed, usual),
        *((f"{kind} pooling", POOLS, partial(pooling, kind), usual) for kind in ("max", "avg")),
    ]
    for group, layers, describe, dtypes in groups:
        for name, dtype, layout in product(layers, dtypes, LAYOUTS):
            shapes, ours, eager = describe(layers[name], device)
            make = partial(operands, shapes, device, dtype, layout)
            yield Case(group, f"{name}, {short_name(dtype)}, {layout}", make, ours, eager)


class PaddedConv2d(nn.Conv2d):
    """SAME padding as ports write it."""

    def forward(self, x: Tensor) -> Tensor:
        return pad_and_convolve(x, self.weight, self.stride[0])


class InvertedResidual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        y = super().forward(x)
        return x + y if y.shape == x.shape else y


# EfficientNet-B0: expansion, taps, stride, channels, repeats
STAGES = [
    (1, 3, 1, 16, 1),
    (6, 3, 2, 24, 2),
    (6, 5, 2, 40, 2),
    (6, 3, 2, 80, 3),
    (6, 5, 1, 112, 3),
    (6, 5, 2, 192, 4),
    (6, 3, 1, 320, 1),
]


def efficientnet(conv: type[nn.Conv2d]) -> nn.Module:
    """Build EfficientNet-B0 without its squeeze-and-excitation branches."""

    def unit(inputs: int, outputs: int, taps: int = 1, stride: int = 1, groups: int = 1) -> list:
        padding = "valid" if conv is PaddedConv2d else "same"
        layer = conv(inputs, outputs, taps, stride, padding, groups=groups, bias=False)
        return [layer, nn.BatchNorm2d(outputs), nn.SiLU(inplace=True)]

    layers, channels = unit(3, 32, 3, 2), 32
    for expansion, taps, stride, outputs, repeats in STAGES:
        for step in [stride] + [1] * (repeats - 1):
            wide = channels * expansion
            expand = unit(channels, wide) if expansion > 1 else []
            depthwise, project = unit(wide, wide, taps, step, wide), unit(wide, outputs)[:2]
            layers.append(InvertedResidual(*expand, *depthwise, *project))
            channels = outputs
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(1280, 1000)]
    return nn.Sequential(*layers, *unit(channels, 1280), *head)


def training_step(model: nn.Module, optimizer: torch.optim.Optimizer, images: Tensor) -> None:
    optimizer.zero_grad()
    with torch.autocast("cuda", torch.bfloat16, enabled=images.is_cuda):
        loss = model(images).logsumexp(1).mean()
    loss.backward()
    optimizer.step()


def extra_tables(device: torch.device) -> list[str]:
    batch, rows = 128 if device.type == "cuda" else 4, []
    for layout, memory_format in LAYOUTS.items():
        images = noise((batch, 3, 224, 224), device, torch.float32, layout).detach()
        steps = []
        for conv in (tg.nn.Conv2d, PaddedConv2d):
            model = efficientnet(conv).to(device, memory_format=memory_format)
            steps.append(partial(training_step, model, torch.optim.SGD(model.parameters()), images))
        ours, eager = median_times(steps, device)
        rows.append([layout, milliseconds(ours), milliseconds(eager), f"{eager / ours:.2f}x"])
    return [
        "## A training step\n\nMilliseconds for EfficientNet-B0 without squeeze-and-excitation, on "
        f"{batch} images of 224x224. A GPU uses bfloat16 autocast.\n\n"
        + markdown(["layout", "ours", "eager", "against eager"], rows)
    ]
