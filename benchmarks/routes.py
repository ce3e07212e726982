"""Each pass of a convolution on every route that can take it, beside stock PyTorch."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import torch
from torch import Tensor

import torch_gradops as tg

from .case import LAYOUTS, dtypes_for, short_name
from .conv import CONVOLUTIONS, Layer, operands, pad_and_convolve
from .measure import Task, each, median_times
from .report import markdown, milliseconds

force_route = torch.ops.torch_gradops._force_conv_route


def forced(route: str, task: Task) -> None:
    force_route(route)
    task()
    force_route("auto")


def passes(layer: Layer, x: Tensor, w: Tensor) -> Iterator[tuple[str, Task, Task]]:
    """Yield each pass's name, our call and stock PyTorch's."""
    options = {"strides": layer.stride, "padding": "SAME", "dilations": layer.dilation}
    stock = partial(pad_and_convolve, x, w, layer.stride, layer.dilation)
    y = stock()
    grad = torch.randn_like(y)
    image, weights = x.detach(), w.detach()
    yield "result", partial(tg.conv2d, image, weights, **options), stock
    for name, ours, leaf in [
        ("input's gradient", partial(tg.conv2d_backprop_input, x.shape, weights, grad), x),
        ("filter's gradient", partial(tg.conv2d_backprop_filter, image, w.shape, grad), w),
    ]:
        yield name, partial(ours, **options), partial(torch.autograd.grad, y, leaf, grad, True)


def extra_tables(device: torch.device) -> list[str]:
    layers = {name: layer for group in CONVOLUTIONS.values() for name, layer in group.items()}
    cases = product(layers, dtypes_for(device), LAYOUTS)
    rows = []
    for name, dtype, layout in each(cases, "routes"):
        layer = layers[name]
        own = "depthwise" if layer.filters is None else "stem" if layer.channels <= 4 else "general"
        x, w = operands([layer.input_shape(device), layer.filter_shape()], device, dtype, layout)
        for way, ours, stock in passes(layer, x, w):
            tasks = [partial(forced, route, ours) for route in ("auto", own, "vendor")]
            times = map(milliseconds, median_times([*tasks, stock], device))
            rows.append([f"{name}, {short_name(dtype)}, {layout}", way, own, *times])
    header = ["layer", "pass", "our route", "as routed", "ours", "vendor", "stock"]
    return ["Milliseconds.\n\n" + markdown(header, rows)]
