"""Convolution and pooling from their definitions: gather every window, then reduce it."""

import math

import torch


def pair(values):
    return (values, values) if isinstance(values, int) else tuple(values)


def positions(side, taps, stride, dilation, padding):
    """Return [outputs, taps] input positions. `padding` is a name, or (before, after)."""
    span = (taps - 1) * dilation + 1
    if padding == "SAME":
        outputs = math.ceil(side / stride)
        before = max((outputs - 1) * stride + span - side, 0) // 2
    else:
        before, after = (0, 0) if padding == "VALID" else padding
        outputs = max((side + before + after - span) // stride + 1, 0)
    return torch.arange(outputs)[:, None] * stride + torch.arange(taps) * dilation - before


def windows(x, ksize, strides, padding, dilations=1, fill=0.0):
    """Return [N, C, rows, row taps, columns, column taps].

    `padding` is a name, or (top, bottom, left, right).
    """
    for axis in (1, 0):
        rule = padding if isinstance(padding, str) else padding[2 * axis : 2 * axis + 2]
        dim, side = 2 + axis, x.shape[2 + axis]
        steps = (pair(values)[axis] for values in (ksize, strides, dilations))
        places = positions(side, *steps, rule)
        places = torch.where((places >= 0) & (places < side), places, side)
        border = x.new_full((*x.shape[:dim], 1, *x.shape[dim + 1 :]), fill)
        x = torch.cat([x, border], dim).index_select(dim, places.flatten())
        x = x.unflatten(dim, places.shape)
    return x


def conv2d(x, w, bias=None, strides=1, padding="VALID", dilations=1):
    groups = x.shape[1] // w.shape[1]
    patches = windows(x, w.shape[2:], strides, padding, dilations).unflatten(1, (groups, -1))
    y = torch.einsum("ngiyjxk,goijk->ngoyx", patches, w.unflatten(0, (groups, -1))).flatten(1, 2)
    return y if bias is None else y + bias[:, None, None]


def backprop_input(shape, w, grad, **attributes):
    return torch.func.vjp(lambda x: conv2d(x, w, **attributes), w.new_zeros(shape))[1](grad)[0]


def backprop_filter(x, shape, grad, **attributes):
    return torch.func.vjp(lambda w: conv2d(x, w, **attributes), x.new_zeros(shape))[1](grad)[0]


def max_pool2d(x, ksize, strides, padding):
    """On a tie, the gradient goes to the window's first maximum."""
    patches = windows(x, ksize, strides, padding, fill=-math.inf).transpose(3, 4).flatten(4)
    return patches.gather(4, patches.argmax(4, keepdim=True)).squeeze(4)


def avg_pool2d(x, ksize, strides, padding):
    sums, counts = (
        windows(t, ksize, strides, padding).sum((3, 5)) for t in (x, torch.ones_like(x))
    )
    return sums / counts
