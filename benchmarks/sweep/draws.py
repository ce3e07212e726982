"""Draws one random call of each family, with what users would call instead."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import torch_gradops as tg

from ..case import LAYOUTS, Op, noise, short_name
from ..conv import pad_and_convolve, pad_and_pool
from ..measure import Task
from ..scenes import Pydensecrf, guide, pydensecrf_on_points
from ..slice import pair as slice_pair
from ..slice import put_in_zeros

USUAL_ELEMENTS, HUGE_ELEMENTS = range(4_000_001), range(4_000_001, 40_000_001)
DTYPES = (torch.float32, torch.float32, torch.float32, torch.bfloat16, torch.float16, torch.float64)


@dataclass
class Draw:
    op: str
    name: str
    inputs: list[Tensor]
    ours: Op
    stock: Op | None  # the same from PyTorch
    outside: Task | None = None  # failing that, as much work in another library
    stock_traces: bool = True  # if not, it stays eager beside TorchScript
    held: list[Tensor] = field(default_factory=list)  # parameters, whose gradients are timed too


class Dice(random.Random):
    """Draws sizes, and tensors of one type and layout."""

    def __init__(self, seed: str, device: torch.device, huge: bool = False) -> None:
        super().__init__(seed)
        self.elements = HUGE_ELEMENTS if huge else USUAL_ELEMENTS
        self.device, self.dtype, self.layout = device, self.choice(DTYPES), self.choice([*LAYOUTS])

    def __str__(self) -> str:
        return f"{short_name(self.dtype)}, {self.layout}"

    def up_to(self, most: float) -> int:
        """Draw evenly on a logarithmic scale."""
        return int((most + 1) ** self.random())

    def shape(self, axes: int = 2) -> list[int]:
        longest = {1: 500_000, 2: 1500, 3: 150}[axes]
        while True:
            shape = [self.up_to(16), self.up_to(512), *(self.up_to(longest) for _ in range(axes))]
            if math.prod(shape) in self.elements:
                return shape

    def resized(self, shape: list[int]) -> list[int]:
        while True:
            size = [max(round(side * 12 ** self.uniform(-1, 1)), 1) for side in shape[2:]]
            if math.prod(shape[:2] + size) < self.elements.stop:
                return size

    def tensor(self, shape: list[int]) -> Tensor:
        return noise(shape, self.device, self.dtype, self.layout if len(shape) > 3 else "NCHW")


def interpolate(dice: Dice) -> Draw:
    axes = dice.choice([1, 2, 2, 2, 3])
    blends = {1: ["linear"], 2: ["bilinear", "bilinear", "bicubic"], 3: ["trilinear"]}[axes]
    shape, mode = dice.shape(axes), dice.choice(["nearest", "nearest-exact", "area", *blends])
    wide = dice.dtype.itemsize >= 4  # PyTorch antialiases nothing narrower on the CPU
    antialias = axes == 2 and mode in blends and wide and dice.random() < 0.3
    options = {"size": dice.resized(shape), "mode": mode, "antialias": antialias}
    name = f"{shape} to {options['size']}, {mode}{', antialias' * antialias}"
    ours, stock = (lambda x: tg.interpolate(x, **options)), (lambda x: F.interpolate(x, **options))
    return Draw("interpolate", name, [dice.tensor(shape)], ours, stock)


def resize(dice: Dice) -> Draw:
    shape = dice.shape()
    size = dice.resized(shape)
    op, mode, ours = dice.choice(
        [
            ("resize_bilinear", "bilinear", lambda x: tg.resize_bilinear(x, size)),
            ("resize_nearest_neighbor", "nearest", lambda x: tg.resize_nearest_neighbor(x, size)),
            ("resize", "bicubic", lambda x: tg.resize(x, size, "bicubic")),
            ("resize", "area", lambda x: tg.resize(x, size, "area")),
            ("nn.Resize", "bilinear", tg.nn.Resize(size)),
        ]
    )
    name = f"{shape} to {size}, {mode}"
    return Draw(op, name, [dice.tensor(shape)], ours, lambda x: F.interpolate(x, size, mode=mode))


def resize_grad(dice: Dice) -> Draw:
    shape = dice.shape()
    size, aten = dice.resized(shape), torch.ops.aten
    ours, stock, flags = dice.choice(
        [
            (tg.resize_bilinear_grad, aten.upsample_bilinear2d_backward, [True]),
            (tg.resize_nearest_neighbor_grad, aten.upsample_nearest2d_backward, []),
        ]
    )
    return Draw(
        ours.__name__,
        f"{shape} to {size}",
        [dice.tensor(shape)],
        lambda x: ours(x, size, *flags),
        lambda x: stock(x, shape[2:], shape[:2] + size, *flags),
    )


def sliced(dice: Dice) -> Draw:
    shape, op = dice.shape(), dice.choice(["sliced", "strided_slice", "strided_slice_grad"])
    choices = [slice(None), slice(None), slice(None, None, -1), slice(None, None, 2)]
    index = tuple(dice.choice([*choices, slice(side // 8, side - side // 8)]) for side in shape)
    text = ", ".join(":".join(str(v or "") for v in (i.start, i.stop, i.step)) for i in index)
    name, x, (ours, stock) = f"{shape}[{text}]", dice.tensor(shape), slice_pair(index)
    if op == "sliced":
        return Draw(op, name, [x], ours, stock)
    vectors = (
        [i.start or 0 for i in index],
        [i.stop or 0 for i in index],
        [i.step or 1 for i in index],
    )
    masks = [sum(1 << axis for axis, i in enumerate(index) if i.stop is None)] * 2
    if op == "strided_slice":
        return Draw(op, name, [x], lambda x: tg.strided_slice(x, *vectors, *masks), stock)
    return Draw(
        op,
        name,
        [dice.tensor([*stock(x).shape])],
        lambda dy: tg.strided_slice_grad(shape, *vectors, dy, *masks),
        put_in_zeros(shape, index),
    )


def convolution(dice: Dice, kind: str) -> tuple[list[int], list[int], int]:
    """Draw the shapes of an input and an OIHW filter, and a stride."""
    while True:
        taps, stride = dice.choice([1, 3, 3, 5, 7]), dice.choice([1, 1, 2])
        shape = dice.shape()
        shape[1] = dice.choice([1, 3]) if kind == "stem" else shape[1]
        depth, filters = (1, shape[1]) if kind == "depthwise" else (shape[1], dice.up_to(256))
        pixels = math.prod(shape) // shape[1]
        fits = pixels * filters * max(depth * taps**2 / 50, 4) < dice.elements.stop
        # Stock PyTorch can corrupt the heap on these: see csrc/ops/conv/route.cpp.
        risky = taps == 1 and stride > 1 and (filters if kind == "transposed" else depth) < 16
        if fits and not (risky and kind != "depthwise"):
            channels = [depth, filters] if kind == "transposed" else [filters, depth]
            return shape, [*channels, taps, taps], stride


def conv(dice: Dice) -> Draw:
    kind = dice.choice(["depthwise", "stem", "dense", "transposed"])
    shape, filter_shape, stride = convolution(dice, kind)
    inputs = [dice.tensor(shape), dice.tensor(filter_shape)]
    name = f"{shape} with {filter_shape}, stride {stride}"
    if kind == "transposed":
        extra = max(stride - filter_shape[-1], 0)
        return Draw(
            "conv2d_transpose",
            name,
            inputs,
            lambda x, w: tg.conv2d_transpose(x, w, strides=stride),
            lambda x, w: F.conv_transpose2d(x, w, None, stride, 0, extra),
        )
    if kind == "depthwise" and dice.random() < 0.5:
        inputs[1] = inputs[1].detach().permute(2, 3, 0, 1).contiguous().requires_grad_()
        return Draw(
            "depthwise_conv2d",
            name,
            inputs,
            lambda x, w: tg.depthwise_conv2d(x, w, None, stride, "SAME"),
            lambda x, w: pad_and_convolve(x, w.permute(2, 3, 0, 1), stride),
        )
    return Draw(
        f"conv2d, {kind}",
        name,
        inputs,
        lambda x, w: tg.conv2d(x, w, None, stride, "SAME"),
        lambda x, w: pad_and_convolve(x, w, stride),
    )


def conv_grad(dice: Dice) -> Draw:
    shape, filter_shape, stride = convolution(dice, dice.choice(["depthwise", "stem", "dense"]))
    pad, groups = filter_shape[-1] // 2, shape[1] // filter_shape[1]
    grad = dice.tensor([shape[0], filter_shape[0], *(-(-side // stride) for side in shape[2:])])
    ours, stock = (stride, "EXPLICIT", [0] * 4 + [pad] * 4), (stride, pad, 1, groups)
    name = f"{shape} with {filter_shape}, stride {stride}"
    if dice.random() < 0.5:
        return Draw(
            "conv2d_backprop_input",
            name,
            [dice.tensor(filter_shape), grad],
            lambda w, dy: tg.conv2d_backprop_input(shape, w, dy, *ours),
            lambda w, dy: nn.grad.conv2d_input(shape, w, dy, *stock),
            stock_traces=False,
        )
    return Draw(
        "conv2d_backprop_filter",
        name,
        [dice.tensor(shape), grad],
        lambda x, dy: tg.conv2d_backprop_filter(x, filter_shape, dy, *ours),
        lambda x, dy: nn.grad.conv2d_weight(x, filter_shape, dy, *stock),
        stock_traces=False,
    )


def conv_layer(dice: Dice) -> Draw:
    kind = dice.choice(["depthwise", "stem", "dense", "transposed"])
    shape, filter_shape, stride = convolution(dice, kind)
    layer, taps = "ConvTranspose2d" if kind == "transposed" else "Conv2d", filter_shape[-1]
    sizes = (shape[1], filter_shape[kind == "transposed"], taps, stride, taps // 2)
    options = {"groups": shape[1] if kind == "depthwise" else 1, "dtype": dice.dtype}
    ours, stock = (
        getattr(home, layer)(*sizes, **options).to(dice.device, memory_format=LAYOUTS[dice.layout])
        for home in (tg.nn, nn)
    )
    stock.weight, stock.bias = ours.weight, ours.bias
    name = f"{shape} with {filter_shape}, stride {stride}"
    return Draw(f"nn.{layer}", name, [dice.tensor(shape)], ours, stock, held=[*ours.parameters()])


def pool(dice: Dice) -> Draw:
    shape, kind = dice.shape(), dice.choice(["max", "avg"])
    window, stride = dice.choice([2, 3]), dice.choice([1, 2])
    ours = getattr(tg, f"{kind}_pool2d")
    return Draw(
        f"{kind}_pool2d",
        f"{shape}, window {window}, stride {stride}",
        [dice.tensor(shape)],
        lambda x: ours(x, window, stride, "SAME"),
        lambda x: pad_and_pool(x, kind, window, stride),
    )


def crf(dice: Dice) -> Draw:
    """pydensecrf has no backward, which filters as often as forward, so it does twice the steps."""
    height, width, labels = 7 + dice.up_to(500), 7 + dice.up_to(500), 1 + dice.up_to(40)
    thetas = (float(4 + dice.up_to(160)), float(2 + dice.up_to(30)))
    image = guide("astronaut")[..., :height, :width].to(dice.device)
    values = dice.tensor([1, labels, height, width]).detach().softmax(1).requires_grad_()
    named = {"theta_alpha": thetas[0], "theta_beta": thetas[1]}
    layer = tg.nn.CrfRnn(labels, **named).to(dice.device).requires_grad_(False)
    loss = tg.nn.DenseCrfLoss(**named)
    op, steps, ours = dice.choice(
        [
            ("dense_crf", 5, lambda x: tg.dense_crf(x, image, 5, *thetas)),
            ("nn.CrfRnn", 5, lambda x: layer(x, image)),
            ("nn.DenseCrfLoss", 1, lambda x: loss(x, image)),
            ("bilateral_filter", 1, lambda x: tg.bilateral_filter(x, image, *thetas)),
            ("high_dim_filter", 1, lambda x: tg.high_dim_filter(x, image, True, *thetas)),
        ]
    )
    model = partial(Pydensecrf(values.float(), image).model, 3 if steps > 1 else None, thetas)
    name = f"{[*values.shape]}, thetas {thetas}"
    return Draw(op, name, [values], ours, None, lambda: model().inference(2 * steps))


def lattice(dice: Dice) -> Draw:
    points, axes, channels = 15 + dice.up_to(100_000), dice.up_to(8), dice.up_to(40)
    features = dice.up_to(30) * torch.rand(1, axes, points, device=dice.device)
    values, normalize = dice.tensor([1, channels, points]), dice.choice(["none", "symmetric"])
    model = pydensecrf_on_points(values, features, normalize == "symmetric")
    return Draw(
        "lattice_filter",
        f"{[*values.shape]} on {axes} features up to {features.max():.0f}, normalize {normalize}",
        [values],
        lambda x: tg.lattice_filter(x, tg.build_lattice(features), normalize),
        None,
        lambda: model().inference(2),
    )


def labels(dice: Dice) -> Draw:
    shape = dice.shape()
    classes, confidence = shape.pop(1) + 1, 0.7
    dtype = dice.choice([torch.int64, torch.uint8]) if classes < 256 else torch.int64
    right, wrong = math.log(confidence), math.log((1 - confidence) / (classes - 1))

    def stock(mask: Tensor) -> Tensor:
        logits = torch.full([shape[0], classes, *shape[1:]], wrong, device=dice.device)
        return logits.scatter_(1, mask.long().unsqueeze(1), right)

    return Draw(
        "logits_from_labels",
        f"{shape} of {short_name(dtype)}, {classes} classes",
        [torch.randint(classes, shape, dtype=dtype, device=dice.device)],
        lambda mask: tg.logits_from_labels(mask, classes, confidence),
        stock,
    )


FAMILIES: dict[str, Callable[[Dice], Draw]] = {
    family.__name__: family
    for family in (
        *(interpolate, resize, resize_grad, sliced),
        *(conv, conv_grad, conv_layer, pool),
        *(lattice, crf, labels),
    )
}
