"""Convolution: TensorFlow's rules, and every route and path of the kernels."""

import math
import random
from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import torch_gradops as tg

from .. import recorded
from ..checks import (
    FLOATS,
    assert_matches_reference,
    assert_near,
    assert_same,
    both_ways,
    events,
    thread_count,
)
from ..reference import conv as reference
from ..samples.conv import nchw, nhwc, oihw

ROUTES = ["general", "depthwise", "stem", "vendor"]
LAYOUTS = [torch.contiguous_format, torch.channels_last]
force_route = torch.ops.torch_gradops._force_conv_route


@pytest.fixture(autouse=True)
def _automatic_route():
    yield
    force_route("auto")


def each_route(channels, filter_shape, strides=1, dilations=1):
    """Force in turn every route that should take the layer. One that cannot raises an error."""
    compact = max(filter_shape[2:]) <= 11 and max(reference.per_side(strides, 2)) <= 4
    is_stem = (
        channels == filter_shape[1] <= 4 and compact and max(reference.per_side(dilations, 2)) == 1
    )
    takes = {"depthwise": filter_shape[1] == 1, "stem": is_stem}
    for route in ROUTES:
        if takes.get(route, True):
            force_route(route)
            yield route


def crashes_onednn(x, filter_shape, strides, dilations):
    """The router keeps these two kinds of layer from oneDNN, which overruns its buffers."""
    dilated = x.dtype == torch.bfloat16 and dilations[0] > 1 and x.movedim(1, 3).is_contiguous()
    strided_pointwise = max(filter_shape[2:]) == 1 and max(strides) > 1 and filter_shape[1] < 16
    return not x.is_cuda and (dilated or strided_pointwise)


def ours(padding="VALID", **attributes):
    """Return `tg.conv2d` with the reference's attributes."""
    if isinstance(padding, str):
        return partial(tg.conv2d, padding=padding, **attributes)
    amounts = [0, 0, 0, 0, *padding]
    return partial(tg.conv2d, padding="EXPLICIT", explicit_paddings=amounts, **attributes)


def assert_routes_match(inputs, skip=(), **attributes):
    exact = [x.cpu().double() for x in inputs]
    expected = both_ways(partial(reference.conv, **attributes), exact)
    steps = {name: value for name, value in attributes.items() if name != "padding"}
    for route in each_route(inputs[0].shape[1], inputs[1].shape, **steps):
        if route not in skip:
            for actual, wanted in zip(both_ways(ours(**attributes), inputs), expected, strict=True):
                assert_near(actual, wanted)


def layer(device, shape, filter_shape, layout=LAYOUTS[0], dtype=torch.float32):
    x, w, b = (torch.randn(s).to(device, dtype) for s in (shape, filter_shape, filter_shape[0]))
    return [x.contiguous(memory_format=layout), w, b]


def test_same_puts_the_odd_pixel_after_the_image(device):
    x = torch.tensor([1.0, 2, 3, 4], device=device).view(1, 1, 1, 4)
    w = torch.ones(1, 1, 1, 3, device=device)
    assert tg.conv2d(x, w, strides=2, padding="SAME").flatten().tolist() == [6, 7]
    assert F.conv2d(x, w, stride=2, padding=(0, 1)).flatten().tolist() == [3, 9]


@pytest.mark.parametrize("case", recorded.load("conv2d") + recorded.load("depthwise_conv2d"))
def test_recorded_from_tensorflow(case, device):
    arrays, attributes = recorded.arrays_on(device, case), dict(case["attrs"])
    amounts = attributes.pop("explicit_paddings")
    formats = {"filter_format": "HWIO"} if case["op"] == "conv2d" else {}
    op = partial(getattr(tg, case["op"]), **attributes, **formats)
    last = partial(op, explicit_paddings=amounts and [0, 0, *amounts, 0, 0], data_format="NHWC")
    first = partial(op, explicit_paddings=amounts and [0, 0, 0, 0, *amounts])
    x, w = arrays["input"], arrays["filter"]
    if case.get("error"):
        with pytest.raises(ValueError, match=case["op"]):
            last(x, w)
        return
    expected = [arrays[name] for name in ("output", "grad_input", "grad_filter")]
    shape = oihw(w if formats else w.flatten(2)[:, :, None]).shape
    for _ in each_route(x.shape[3], shape, attributes["strides"], attributes["dilations"]):
        for call in (last, lambda x, w: nhwc(first(nchw(x).contiguous(), w))):
            results = both_ways(call, [x, w], arrays["grad_output"])
            torch.testing.assert_close(results, expected, rtol=0, atol=5e-5)


@pytest.mark.kernels
@pytest.mark.seeds(120)
def test_random_layers_match_the_reference(seed, device):
    rng = random.Random(seed)
    groups, inputs, outputs = [
        (rng.randint(2, 40), 1, rng.choice([1, 1, 2, 3])),
        (1, rng.randint(1, 4), rng.randint(1, 40)),
        (rng.randint(1, 3), rng.randint(2, 20), rng.choice([1, 3, 8, 17, 70])),
    ][seed % 3]
    taps, strides = [rng.randint(1, 5) for _ in "yx"], [rng.choice([1, 1, 2, 2, 3]) for _ in "yx"]
    dilations = [rng.choice([1, 1, 1, 1, 2, 3]) for _ in "yx"]
    padding = rng.choice(["SAME", "SAME", "VALID", [rng.randint(0, 5) for _ in range(4)]])
    least = [
        1 if padding == "SAME" else (k - 1) * d + 1 for k, d in zip(taps, dilations, strict=True)
    ]
    shape = (rng.randint(1, 2), groups * inputs, *(n + rng.randint(0, 12) for n in least))
    dtype = rng.choice(FLOATS)
    tensors = layer(device, shape, (groups * outputs, inputs, *taps), rng.choice(LAYOUTS), dtype)
    skip = ["vendor"] if crashes_onednn(tensors[0], tensors[1].shape, strides, dilations) else []
    assert_routes_match(tensors, skip, strides=strides, padding=padding, dilations=dilations)


# name: input shape, filter shape, strides, dilations
SHAPES = {
    **{f"dw{k}_s{s}": ((1, 18, 19, 10), (18, 1, k, k), s, 1) for k in (3, 5, 7) for s in (1, 2)},
    "dw9": ((1, 2, 20, 11), (2, 1, 9, 9), 1, 1),
    "dw9_s2": ((1, 2, 20, 11), (4, 1, 9, 9), 2, 1),
    "dw_combed": ((1, 3, 41, 7), (3, 1, 3, 3), 1, 2),
    "dw_atrous": ((1, 3, 13, 13), (3, 1, 3, 3), 1, 12),
    "dw_far_taps": ((1, 18, 2, 1500), (18, 1, 1, 3), 1, (1, 400)),
    "dw_far_strided_taps": ((1, 3, 2, 2500), (6, 1, 2, 4), (1, 2), (1, 555)),
    "far_taps": ((1, 5, 3, 1500), (4, 5, 2, 3), (1, 3), (2, 500)),
    "dw_many_channels": ((1, 300, 3, 4), (300, 1, 3, 3), 1, 1),
    "dw_short_last_chunk": ((1, 4100, 3, 4), (4100, 1, 3, 3), 1, 1),
    **{f"dw_{c}_narrow": ((2, c, 5, 300), (c, 1, 3, 4), (2, 1), (1, 5)) for c in (1, 3, 7, 13)},
    "dw_many_pieces": ((3, 2, 50, 40), (2, 1, 3, 3), 1, 1),
    "dw_many_images": ((7, 12, 17, 20), (12, 1, 3, 3), 1, 1),
    "dw_many_strips": ((1, 2, 2, 700), (2, 1, 3, 4), (1, 3), (1, 2)),
    "stem7_s2": ((1, 3, 70, 75), (20, 3, 7, 7), 2, 1),
    "stem11_s4": ((1, 4, 30, 140), (6, 4, 11, 11), 4, 1),
    "stem_many_strips": ((1, 1, 2, 600), (3, 1, 2, 3), 1, 1),
    "thin": ((2, 5, 50, 3), (4, 5, 3, 2), (2, 1), (1, 2)),
    "thin_dw": ((2, 18, 40, 2), (18, 1, 5, 3), 1, 1),
    "tall": ((1, 3, 130, 20), (2, 3, 3, 5), (1, 2), 1),
    "wide_pointwise": ((2, 70, 5, 5), (130, 70, 1, 1), 1, 1),
    "head": ((2, 20, 9, 300), (2, 20, 2, 3), 1, (2, 3)),
    "thin_head": ((2, 6, 40, 2), (1, 6, 3, 2), 1, 1),
    "pointwise_head": ((2, 33, 20, 30), (3, 33, 1, 1), 1, 1),
    "strided_pointwise": ((2, 32, 7, 9), (32, 32, 1, 1), 2, 1),
    "stride_past_the_image": ((2, 2, 5, 6), (2, 1, 2, 2), 2**24 - 1, 1),
    "dilation_past_the_image": ((2, 2, 5, 6), (3, 2, 3, 3), 1, 2**24 - 1),
}


@pytest.mark.kernels
@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
@pytest.mark.parametrize("name", SHAPES)
def test_shapes_that_take_paths_of_their_own(name, layout, device):
    shape, filter_shape, strides, dilations = SHAPES[name]
    tensors = layer(device, shape, filter_shape, layout)
    skip = ["vendor"] if "past" in name else []
    assert_routes_match(tensors, skip, strides=strides, padding="SAME", dilations=dilations)


@pytest.mark.kernels
@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("name", [f"dw{k}_s{s}" for k in (3, 5, 7) for s in (1, 2)])
def test_sliding_depthwise_kernels_in_16_bits(name, dtype, layout, device):
    shape, filter_shape, strides, _ = SHAPES[name]
    tensors = layer(device, shape, filter_shape, layout, dtype)
    assert_routes_match(tensors, ["vendor", "general"], strides=strides, padding="SAME")


@pytest.mark.parametrize("strides", [1, 2])
def test_dilated_rows_that_outgrow_the_cache(strides):
    tensors = layer("cpu", (1, 16, 400, 250), (16, 1, 3, 2))
    assert_routes_match(tensors, ["vendor"], strides=strides, padding="SAME", dilations=(151, 1))


@pytest.mark.parametrize("route", ROUTES)
def test_a_forced_route_is_taken_or_refused(route, device):
    force_route(route)
    inputs = layer(device, (1, 1, 9, 9), (2, 1, 3, 3))
    taken = {name for name in events(lambda: both_ways(tg.conv2d, inputs)) if "_route" in name}
    assert taken == {f"torch_gradops::{route}_route"}
    if route in ("depthwise", "stem"):
        with pytest.raises(ValueError, match=f'"{route}" cannot take'):
            tg.conv2d(*layer(device, (1, 5, 9, 9), (2, 5, 3, 3)))


def test_bfloat16_stays_on_our_kernels_with_onednn_off():
    x, w, _ = layer("cpu", (2, 64, 30, 30), (64, 64, 3, 3), dtype=torch.bfloat16)
    with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
        assert "torch_gradops::vendor_route" not in events(lambda: tg.conv2d(x, w))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("taps", [3, 5])
def test_a_depthwise_batch_past_the_cache_equals_its_images(taps, dtype):
    x, w, _ = layer("cpu", (8, 72, 90, 90), (72, 1, taps, taps), torch.channels_last, dtype)
    op, upstream = ours("SAME"), torch.randn_like(x)
    result, x_grad, w_grad = both_ways(op, [x, w], upstream)
    apart = [both_ways(op, [x[[i]], w], upstream[[i]]) for i in range(len(x))]
    assert_same([result, x_grad], [torch.cat([image[k] for image in apart]) for k in (0, 1)])
    assert_near(w_grad, sum(image[2].double() for image in apart))


@pytest.mark.parametrize(
    ("shape", "filter_shape", "dtype", "attributes"),
    [
        ((4, 12, 96, 582), (8, 12, 1, 1), torch.float32, {"strides": 2}),
        ((4, 75, 41, 156), (1, 75, 3, 3), torch.bfloat16, {"dilations": (2, 1)}),
    ],
    ids=["strided pointwise", "dilated bfloat16"],
)
def test_filter_gradients_that_crash_onednn_avoid_it(shape, filter_shape, dtype, attributes):
    x, w, _ = layer("cpu", shape, filter_shape, torch.channels_last, dtype)
    _, expected = both_ways(lambda w: reference.conv(x.double(), w, **attributes), [w.double()])
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profiler:
        _, gradient = both_ways(lambda w: tg.conv2d(x, w, **attributes), [w])
    called = {event.name for event in profiler.events()}
    assert "torch_gradops::conv2d_backprop_filter" in called
    assert "aten::convolution_backward" not in called
    assert_near(gradient, expected)


@pytest.mark.kernels
@pytest.mark.parametrize("filter_shape", [(3, 1, 3, 3), (2, 3, 3, 3), (2, 3, 2, 5)], ids=str)
def test_transposed_bias_on_every_route(filter_shape, device):
    x, w, b = (torch.randn(s, device=device) for s in ((2, filter_shape[0], 4, 9), filter_shape, 3))
    exact = (w.cpu().double(), x.cpu().double())
    unread_last_pixels = (2, 3, 7 + w.shape[2], 17 + w.shape[3])
    for shape, padding in [((2, 3, 8, 18), "SAME"), (unread_last_pixels, "VALID")]:
        expected = reference.backprop_input(shape, *exact, strides=2, padding=padding)
        for _ in each_route(3, filter_shape):
            actual = tg.conv2d_transpose(x, w, b, shape, 2, padding)
            assert_near(actual, expected + b.cpu()[:, None, None])


@pytest.mark.kernels
@pytest.mark.parametrize("strides", [1, 2])
@pytest.mark.parametrize("filter_shape", [(2, 1, 4, 4), (3, 2, 4, 4), (1, 2, 4, 4)], ids=str)
def test_an_infinity_reaches_only_the_sums_that_include_it(filter_shape, strides, device):
    x, w, _ = layer(device, (1, 2, 14, 14), filter_shape)
    attributes = {"strides": strides, "padding": "VALID"}
    x[0, 0, -1, -1] = math.inf
    upstream = torch.randn_like(ours(**attributes)(x, w))
    for corner in (0, math.nan):
        upstream[0, -1, 0, 0] = corner
        exact = [t.cpu().double() for t in (x, w, upstream)]
        expected = both_ways(partial(reference.conv, **attributes), exact[:2], exact[2])
        for route in each_route(2, filter_shape):
            if route != "vendor":
                results = both_ways(ours(**attributes), [x, w], upstream)
                assert_same([t.isfinite() for t in results], [t.isfinite() for t in expected])


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("filter_shape", [(2, 1, 1, 1), (2, 2, 1, 1)], ids=str)
def test_long_sums_do_not_stall_in_16_bits(filter_shape, dtype, device):
    ones = torch.ones(1, 2, 64, 64, device=device, dtype=dtype)
    for _ in each_route(2, filter_shape):
        assert (tg.conv2d_backprop_filter(ones, filter_shape, ones) == 4096).all()


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
@pytest.mark.parametrize("filter_shape", [(40, 1, 5, 5), (24, 3, 7, 7), (72, 20, 3, 3)], ids=str)
def test_own_kernels_give_the_same_bits_at_every_thread_count(filter_shape, layout, device):
    channels = 3 if filter_shape[1] == 3 else 40
    inputs = layer(device, (3, channels, 70, 61), filter_shape, layout)[:2]
    op = ours("SAME", strides=2, use_cudnn_on_gpu=False)
    expected = both_ways(op, inputs)
    for count in (1, 3, 7):
        with thread_count(count):
            assert_same(both_ways(op, inputs), expected)


def test_an_empty_result_has_zero_gradients(device):
    x, w, b = layer(device, (2, 2, 2, 6), (3, 2, 3, 3))
    result, *gradients = both_ways(tg.conv2d, [x, w, b])
    assert result.shape == (2, 3, 0, 4)
    assert_same(gradients, [torch.zeros_like(t) for t in (x, w, b)])


def test_a_channels_last_filter_gives_a_channels_last_result(device):
    x, w, _ = layer(device, (2, 3, 8, 8), (4, 3, 3, 3))
    w = w.contiguous(memory_format=torch.channels_last)
    assert tg.conv2d(x, w).stride() == F.conv2d(x, w).stride()


def test_gradients_are_laid_out_as_their_tensors(device):
    inputs = layer(device, (2, 3, 8, 8), (4, 3, 3, 3))[:2]
    inputs = [t.contiguous(memory_format=torch.channels_last) for t in inputs]
    _, *gradients = both_ways(tg.conv2d, inputs, torch.ones(2, 4, 6, 6, device=device))
    assert [t.stride() for t in gradients] == [t.stride() for t in inputs]


def test_backward_ignores_an_autocast_that_forward_did_not_see(device):
    x, w, _ = layer(device, (1, 2, 5, 5), (3, 2, 3, 3))
    loss = tg.conv2d(x, w.requires_grad_()).square().sum()
    expected = torch.autograd.grad(loss, w, retain_graph=True)
    with torch.autocast(device.type, torch.bfloat16):
        assert_same(torch.autograd.grad(loss, w), expected)


def test_per_sample_gradients(device):
    x, w, _ = layer(device, (3, 4, 7, 6), (6, 2, 3, 3))
    gradient = torch.func.grad(lambda w, x: ours("SAME", strides=2)(x[None], w).sin().sum())
    expected = torch.stack([gradient(w, image) for image in x])
    assert_near(torch.vmap(gradient, (None, 0))(w, x), expected)


@pytest.mark.parametrize(
    "strides",
    [(2, 2), [1, 1, 2, 2], torch.Size([2, 2]), np.int64(2), np.array([2, 2]), torch.tensor(2)],
    ids=["tuple", "four", "Size", "NumPy integer", "array", "tensor"],
)
def test_forms_of_strides(strides, device):
    x, w, _ = layer(device, (1, 2, 7, 6), (3, 2, 3, 3))
    assert_same(tg.conv2d(x, w, strides=strides), tg.conv2d(x, w, strides=2))


def test_the_reference_agrees_with_pytorch_where_the_rules_are_the_same(device):
    assert_matches_reference(
        partial(F.conv2d, stride=2, padding=(1, 2), dilation=(1, 2), groups=2),
        partial(reference.conv, strides=2, padding=(1, 1, 2, 2), dilations=(1, 2)),
        layer(device, (2, 4, 9, 8), (6, 2, 3, 3), dtype=torch.float64),
    )


@pytest.mark.large
@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
@pytest.mark.parametrize(
    ("shape", "filter_shape"),
    [
        ((70000, 2, 3, 3), (2, 1, 3, 3)),
        ((70000, 2, 3, 3), (3, 2, 3, 3)),
        ((1, 70000, 3, 3), (70000, 1, 3, 3)),
        ((1, 70000, 3, 3), (2, 70000, 3, 3)),
        ((1, 2, 3, 3), (70000, 2, 3, 3)),
        ((1, 2, 140000, 3), (2, 1, 3, 3)),
        ((1, 2, 140000, 3), (3, 2, 3, 3)),
    ],
    ids=str,
)
def test_axes_past_65535(shape, filter_shape, layout, device):
    tensors = layer(device, shape, filter_shape, layout, torch.float64)
    assert_routes_match(tensors, ["vendor"], strides=2, padding="SAME")


@pytest.mark.large
@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
@pytest.mark.parametrize(("channels", "inputs"), [(32, 1), (4, 4), (8, 8)])
def test_past_2_to_the_31_elements(channels, inputs, layout, device):
    shape = (2**31 // (channels * 256 * 256) + 2, channels, 256, 256)
    x = torch.empty(shape, device=device, dtype=torch.bfloat16, memory_format=layout).zero_()
    x[-1].normal_()
    w = torch.randn(channels, inputs, 2, 2).to(x)
    attributes = {"strides": 8, "padding": "SAME", "use_cudnn_on_gpu": False}
    if channels == 4:
        attributes["strides"] = 4  # the most that a stem may have
    y = tg.conv2d(x, w, **attributes)
    assert_same(y[-1:], tg.conv2d(x[-1:], w, **attributes))
    expected = tg.conv2d_backprop_filter(x[-1:], w.shape, y[-1:], **attributes)
    assert_near(tg.conv2d_backprop_filter(x, w.shape, y, **attributes), expected)
    del x
    back = tg.conv2d_backprop_input(shape, w, y, **attributes)
    assert_same(back[-1:], tg.conv2d_backprop_input((1, *shape[1:]), w, y[-1:], **attributes))
