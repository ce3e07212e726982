import torch
from torch import nn

import torch_gradops as tg

from ..reference import conv as reference
from .sample import BadCall, Sample


def nchw(x):
    return x.permute(0, 3, 1, 2)


def nhwc(x):
    return x.permute(0, 2, 3, 1)


def oihw(w):
    return w.permute(3, 2, 0, 1)


def noise(*shapes):
    return [torch.randn(shape) for shape in shapes]


class Strided(nn.Module):
    def forward(self, x, w, b):
        return tg.conv2d(x, w, b, 2, "SAME")


class Padded(nn.Module):
    def forward(self, x, w, b):
        return tg.conv2d(x, w, b, padding="SAME")


class GroupedAndDilated(nn.Module):
    def forward(self, x, w):
        pads = [0, 0, 0, 3, 2, 1, 0, 0]
        return tg.conv2d(x, w, None, (1, 1, 2, 1), "explicit", pads, (2, 1), "NHWC", "HWIO", False)


class Depthwise(nn.Module):
    def forward(self, x, w, b):
        return tg.depthwise_conv2d(x, w, b, [2, 1], "SAME", data_format="NHWC")


class BackpropInput(nn.Module):
    def forward(self, grad, w):
        sides = (2 * grad.shape[2] - 1, 2 * grad.shape[3])
        return tg.conv2d_backprop_input(sides, w, grad, 2, "SAME")


class BackpropFilter(nn.Module):
    def forward(self, x, grad):
        return tg.conv2d_backprop_filter(x, [3, 2, 2, 3], grad, padding="SAME")


class Transposed(nn.Module):
    def forward(self, x, w, b):
        return tg.conv2d_transpose(x, w, b, strides=2, padding="SAME")


class Causal(nn.Module):
    def forward(self, x, w, b):
        return tg.conv1d(x, w, b, 2, "CAUSAL", dilations=3)


class SignalTransposed(nn.Module):
    def forward(self, x, w, b):
        return tg.conv1d_transpose(x, w, b, None, 2, "SAME", None, 1, "NWC", "WIO")


class SignalBackpropFilter(nn.Module):
    def forward(self, x, grad):
        return tg.conv1d_backprop_filter(x, [3, 2, 4], grad, padding="SAME")


class VolumeDepthwise(nn.Module):
    def forward(self, x, w, b):
        return tg.conv3d(x, w, b, (1, 1, 2, 1, 2), "SAME")


class VolumeDense(nn.Module):
    def forward(self, x, w):
        pads = [0, 0, 1, 0, 0, 3, 2, 1, 0, 0]
        return tg.conv3d(x, w, None, 1, "EXPLICIT", pads, (1, 2, 1), "NDHWC", "DHWIO", False)


class VolumeTransposed(nn.Module):
    def forward(self, x, w, b):
        return tg.conv3d_transpose(x, w, b, strides=(2, 1, 2), padding="SAME")


class VolumeBackpropFilter(nn.Module):
    def forward(self, x, grad):
        return tg.conv3d_backprop_filter(x, [2, 2, 2, 1, 3], grad, padding="SAME")


def planar(x):
    return x.movedim(-1, 1)


def interleaved(x):
    return x.movedim(1, -1)


def pytorchs(w):
    return w.movedim((-1, -2), (0, 1))


def layer(name, module, reference, make, image_axes=(2, 3), bias=True, **options):
    axes, needs = (image_axes, None, None), ((1,), (0,), ())
    return Sample(name, module, reference, make, axes[: 2 + bias], needs, autocasts=True, **options)


SAMPLES = [
    layer(
        "conv2d-dense",
        Strided(),
        lambda x, w, b: reference.conv(x, w, b, 2, "SAME"),
        lambda n, h, w: noise((n, 5, h, w), (4, 5, 3, 3), 4),
    ),
    layer(
        "conv2d-wide",
        Padded(),
        lambda x, w, b: reference.conv(x, w, b, 1, "SAME"),
        lambda n, h, w: noise((n, 16, h, w), (16, 16, 3, 3), 16),
        vendor=True,
    ),
    layer(
        "conv2d-grouped-NHWC",
        GroupedAndDilated(),
        lambda x, w: nhwc(reference.conv(nchw(x), oihw(w), None, (1, 2), (0, 3, 2, 1), (2, 1))),
        lambda n, h, w: noise((n, h, w, 4), (2, 3, 2, 6)),
        image_axes=(1, 2),
        bias=False,
    ),
    layer(
        "depthwise_conv2d-NHWC",
        Depthwise(),
        lambda x, w, b: nhwc(
            reference.conv(nchw(x), oihw(w.flatten(2)[:, :, None]), b, (2, 1), "SAME")
        ),
        lambda n, h, w: noise((n, h, w, 3), (3, 2, 3, 2), 6),
        image_axes=(1, 2),
    ),
    layer(
        "conv2d_backprop_input",
        BackpropInput(),
        lambda grad, w: reference.backprop_input(
            (len(grad), 2, 2 * grad.shape[2] - 1, 2 * grad.shape[3]),
            w,
            grad,
            strides=2,
            padding="SAME",
        ),
        lambda n, h, w: noise((n, 3, h, w), (3, 2, 3, 3)),
        bias=False,
    ),
    Sample(
        "conv2d_backprop_filter",
        BackpropFilter(),
        lambda x, grad: reference.backprop_filter(x, (3, 2, 2, 3), grad, padding="SAME"),
        lambda n, h, w: noise((n, 2, h, w), (n, 3, h, w)),
        image_axes=((2, 3), (2, 3)),
        needs=((1,), (0,)),
        autocasts=True,
    ),
    layer(
        "conv2d_transpose",
        Transposed(),
        lambda x, w, b: (
            reference.backprop_input(
                (len(x), 2, 2 * x.shape[2], 2 * x.shape[3]), w, x, strides=2, padding="SAME"
            )
            + b[:, None, None]
        ),
        lambda n, h, w: noise((n, 3, h, w), (3, 2, 3, 2), 2),
    ),
    layer(
        "conv1d-causal",
        Causal(),
        lambda x, w, b: reference.conv(x, w, b, 2, "CAUSAL", 3),
        lambda n, h, w: noise((n, 4, h * w), (4, 1, 3), 4),
        image_axes=(2,),
    ),
    layer(
        "conv1d_transpose-NWC",
        SignalTransposed(),
        lambda x, w, b: (
            interleaved(
                reference.backprop_input(
                    (len(x), 2, 2 * x.shape[1]), pytorchs(w), planar(x), strides=2, padding="SAME"
                )
            )
            + b
        ),
        lambda n, h, w: noise((n, h * w, 3), (3, 2, 3), 2),
        image_axes=(1,),
    ),
    Sample(
        "conv1d_backprop_filter",
        SignalBackpropFilter(),
        lambda x, grad: reference.backprop_filter(x, (3, 2, 4), grad, padding="SAME"),
        lambda n, h, w: noise((n, 2, h * w), (n, 3, h * w)),
        image_axes=((2,), (2,)),
        needs=((1,), (0,)),
        autocasts=True,
    ),
    layer(
        "conv3d-depthwise",
        VolumeDepthwise(),
        lambda x, w, b: reference.conv(x, w, b, (2, 1, 2), "SAME"),
        lambda n, h, w: noise((n, 2, h, 2, w), (2, 1, 3, 2, 3), 2),
        image_axes=(2, 4),
    ),
    layer(
        "conv3d-dense-NDHWC",
        VolumeDense(),
        lambda x, w: interleaved(
            reference.conv(planar(x), pytorchs(w), None, 1, (1, 0, 0, 3, 2, 1), (1, 2, 1))
        ),
        lambda n, h, w: noise((n, 2, h, w, 2), (2, 2, 3, 2, 2)),
        image_axes=(2, 3),
        bias=False,
    ),
    layer(
        "conv3d_transpose",
        VolumeTransposed(),
        lambda x, w, b: (
            reference.backprop_input(
                (len(x), 2, 2 * x.shape[2], 2, 2 * x.shape[4]),
                w,
                x,
                strides=(2, 1, 2),
                padding="SAME",
            )
            + b[:, None, None, None]
        ),
        lambda n, h, w: noise((n, 2, h, 2, w), (2, 2, 3, 2, 2), 2),
        image_axes=(2, 4),
    ),
    Sample(
        "conv3d_backprop_filter",
        VolumeBackpropFilter(),
        lambda x, grad: reference.backprop_filter(x, (2, 2, 2, 1, 3), grad, padding="SAME"),
        lambda n, h, w: noise((n, 2, h, 2, w), (n, 2, h, 2, w)),
        image_axes=((2, 4), (2, 4)),
        needs=((1,), (0,)),
        autocasts=True,
    ),
]


def blank(device, *shape, dtype=None):
    return torch.zeros((), device=device, dtype=dtype).expand(shape)


X, W, Y = (1, 4, 5, 5), (6, 4, 3, 3), (1, 6, 3, 3)
raw = torch.ops.torch_gradops
# name: (call on the three tensors, what it calls the input, the filter and the output)
OPS = {
    "conv2d": (lambda x, w, y, **a: raw.conv2d(x, w, **a), "input", "filter", None),
    "conv2d_backprop_input": (
        lambda x, w, y, **a: raw.conv2d_backprop_input(y, w, None, x.shape, **a),
        *("input_sizes", "filter", "out_backprop"),
    ),
    "conv2d_backprop_filter": (
        lambda x, w, y, **a: raw.conv2d_backprop_filter(x, y, w.shape, **a),
        *("input", "filter_sizes", "out_backprop"),
    ),
    "conv2d_transpose": (
        lambda x, w, y, **a: raw.conv2d_transpose(y, w, None, x.shape, **a),
        *("output_size", "filter", "input"),
    ),
}


def bad_calls(name, op, input, filter, output):
    def bad(label, words, x=X, w=W, y=Y, **attributes):
        def call(device):
            return op(*(blank(device, *shape) for shape in (x, w, y)), **attributes)

        return BadCall(f"{name}-{label}", call, ValueError, (f"{name}:", *words))

    for attribute in ("strides", "dilations"):
        for value in ([0], [1, -1], [], [1, 1, 1], [2**24]):
            words = (attribute, "from 1 to", str(value))
            yield bad(f"{attribute}{value}", words, **{attribute: value})
        words = (attribute, "batch and channel", "[1, 2, 2, 1]")
        yield bad(f"{attribute} on channels", words, **{attribute: [1, 2, 2, 1]})
    yield bad("padding", ("padding", "SAME", "FULL"), padding="FULL")
    yield bad(
        "spare amounts", ("explicit_paddings", "EXPLICIT", "VALID"), explicit_paddings=[0] * 8
    )
    for rule, amounts in [
        ("eight", []),
        ("eight", [1, 1, 1, 1]),
        ("from 0 to", [0] * 7 + [-1]),
        ("from 0 to", [0] * 7 + [2**62]),
        ("batch and channel", [0, 0, 1] + [0] * 5),
    ]:
        words = ("explicit_paddings", rule, str(amounts))
        yield bad(f"amounts{amounts}", words, padding="EXPLICIT", explicit_paddings=amounts)
    yield bad("data format", ("data_format", "NHWC", "NWHC"), data_format="NWHC")
    yield bad("filter format", ("filter_format", "HWIO", "HWOI"), filter_format="HWOI")
    yield bad("input rank", (input, "NCHW", "[4, 5, 5]"), x=X[1:])
    yield bad("filter rank", (filter, "4-D", "[4, 3, 3]"), w=W[1:])
    yield bad("no taps", (filter, "positive", "[6, 4, 0, 3]"), w=(6, 4, 0, 3))
    yield bad("huge filter", (filter, "fewer than", "32768"), w=(6, 4, 2**15, 2**15))
    yield bad("huge side", (input, "from 0 to", str(2**30)), x=(1, 4, 5, 2**30))
    yield bad("huge image", ("fewer than 2^57", str(2**29)), x=(1, 4, 2**29, 2**29))
    yield bad("channels", (input, "multiple of the 3", "[1, 4, 5, 5]"), w=(6, 3, 3, 3))
    yield bad("groups", (filter, "4 groups", "got 6"), w=(6, 1, 3, 3))
    yield bad("window", ("window", "height", "9", "on 5"), dilations=[4, 1])
    yield bad(
        "huge window",
        ("padded width", "below"),
        w=(6, 4, 3, 99),
        dilations=[2**24 - 1],
        padding="SAME",
    )
    if output:
        yield bad("upstream", (output, "[1, 6, 3, 3]", "got [1, 6, 3, 4]"), y=(1, 6, 3, 4))


def bad_layer(op, label, error, words, w, bias=None, types=(None, None, None)):
    def call(device):
        shapes = (X, w) if bias is None else (X, w, bias)
        return op(*(blank(device, *s, dtype=t) for s, t in zip(shapes, types, strict=False)))

    return BadCall(f"{op.__name__}-{label}", call, error, (f"{op.__name__}:", *words))


def bad_layers(op, w):
    yield bad_layer(op, "bias", ValueError, ("bias", "[8]", "got [7]"), w, [7])
    yield bad_layer(
        op, "integers", TypeError, ("input", "float32", "Int"), w, types=[torch.int] * 2
    )
    mixed = (None, torch.double)
    yield bad_layer(op, "types", TypeError, ("filter", "Float", "Double"), w, types=mixed)
    yield BadCall(
        f"{op.__name__}-devices",
        lambda device: op(blank(device, *X), blank("meta", *w)),
        ValueError,
        (f"{op.__name__}:", "filter", "device", "meta"),
    )


def habit(label, words, op, *shapes, error=TypeError, then=(), **attributes):
    def call(device):
        return op(*(blank(device, *shape) for shape in shapes), *then, **attributes)

    return BadCall(f"{op.__name__}-{label}", call, error, (f"{op.__name__}:", *words))


def habits(op, rank):
    """What a call that is copied from TensorFlow, or from another rank, gets wrong."""
    shapes, nested = ([1] * (rank + 2),) * 2, [[0, 0]] * (rank + 2)
    yield habit("nested", ("padding", "[[0, 0]", "EXPLICIT"), op, *shapes, padding=nested)
    yield habit(
        "nested amounts", ("explicit_paddings", "flat"), op, *shapes, explicit_paddings=nested
    )
    yield habit("strides as bias", ("bias", "got 2", "strides=2"), op, *shapes, then=(2, "SAME"))
    yield habit("no strides", ("strides", "None", "pass 1"), op, *shapes, strides=None)
    for other in {1, 2, 3} - {rank}:
        words = ("input", f"{rank + 2}-D", "use " + op.__name__.replace(str(rank), str(other)))
        yield habit(
            f"rank {other}",
            words,
            op,
            *([1] * (other + 2),) * 2,
            error=ValueError,
            strides=[1] * other,
        )


BAD_CALLS = [
    *(
        call
        for rank in (1, 2, 3)
        for kind in ("", "_transpose")
        for call in habits(getattr(tg, f"conv{rank}d{kind}"), rank)
    ),
    habit(
        "causal", ("padding", "SAME", "CAUSAL"), tg.conv2d, X, W, error=ValueError, padding="CAUSAL"
    ),
    *(call for name, entry in OPS.items() for call in bad_calls(name, *entry)),
    *bad_layers(tg.conv2d, (8, 4, 3, 3)),
    *bad_layers(tg.depthwise_conv2d, (3, 3, 4, 2)),
    *bad_layers(tg.conv2d_transpose, (4, 8, 3, 3)),
    bad_layer(
        tg.depthwise_conv2d, "channels", ValueError, ("filter", "4", "[3, 3, 2, 2]"), (3, 3, 2, 2)
    ),
]
