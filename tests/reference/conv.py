"""Convolution and pooling from their definitions: gather every window, then reduce it."""

import math

import torch


def per_side(values, rank):
    return (values,) * rank if isinstance(values, int) else tuple(values)


def positions(side, taps, stride, dilation, padding):
    """Return [outputs, taps] input positions. `padding` is a name, or (before, after)."""
    span = (taps - 1) * dilation + 1
    if padding == "SAME":
        outputs = math.ceil(side / stride)
        before = max((outputs - 1) * stride + span - side, 0) // 2
    else:
        before, after = {"VALID": (0, 0), "CAUSAL": (span - 1, 0)}.get(padding, padding)
        outputs = max((side + before + after - span) // stride + 1, 0)
    return torch.arange(outputs)[:, None] * stride + torch.arange(taps) * dilation - before


def windows(x, ksize, strides, padding, dilations=1, fill=0.0):
    """Return [N, C, *outputs, taps].

    `padding` is a name, or the amounts before and after each side in turn.
    """
    rank = x.dim() - 2
    for axis in reversed(range(rank)):
        rule = padding if isinstance(padding, str) else tuple(padding[2 * axis : 2 * axis + 2])
        dim, side = 2 + axis, x.shape[2 + axis]
        steps = (per_side(values, rank)[axis] for values in (ksize, strides, dilations))
        places = positions(side, *steps, rule)
        places = torch.where((places >= 0) & (places < side), places, side)
        border = x.new_full((*x.shape[:dim], 1, *x.shape[dim + 1 :]), fill)
        x = torch.cat([x, border], dim).index_select(dim, places.flatten())
        x = x.unflatten(dim, places.shape)
    return x.permute(0, 1, *range(2, x.dim(), 2), *range(3, x.dim(), 2)).flatten(2 + rank)


def conv(x, w, bias=None, strides=1, padding="VALID", dilations=1):
    groups = x.shape[1] // w.shape[1]
    patches = windows(x, w.shape[2:], strides, padding, dilations).unflatten(1, (groups, -1))
    weights = w.flatten(2).unflatten(0, (groups, -1))
    y = torch.einsum("ngi...k,goik->ngo...", patches, weights).flatten(1, 2)
    return y if bias is None else y + bias.view(-1, *[1] * (x.dim() - 2))


def backprop_input(shape, w, grad, **attributes):
    return torch.func.vjp(lambda x: conv(x, w, **attributes), w.new_zeros(shape))[1](grad)[0]


def backprop_filter(x, shape, grad, **attributes):
    return torch.func.vjp(lambda w: conv(x, w, **attributes), x.new_zeros(shape))[1](grad)[0]


def max_pool(x, ksize, strides, padding, dilations=1):
    """On a tie, the gradient goes to the window's first maximum."""
    patches = windows(x, ksize, strides, padding, dilations, fill=-math.inf)
    return patches.gather(-1, patches.argmax(-1, keepdim=True)).squeeze(-1)


def avg_pool(x, ksize, strides, padding, dilations=1):
    sums, counts = (
        windows(t, ksize, strides, padding, dilations).sum(-1) for t in (x, torch.ones_like(x))
    )
    return sums / counts.clamp(min=1)
