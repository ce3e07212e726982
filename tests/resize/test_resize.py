"""Nearest and bilinear resizing: TensorFlow's rules, and every path of the kernels."""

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
    log_uniform,
)
from ..samples.resize import OPS

pytestmark = pytest.mark.kernels

RULES = [{}, {"half_pixel_centers": True}, {"align_corners": True}]


@pytest.mark.parametrize(
    ("op", "row", "expected"),
    [
        (tg.resize_bilinear, [0, 6], [[0, 3, 6, 6], [0, 1.5, 4.5, 6], [0, 2, 4, 6]]),
        (tg.resize_nearest_neighbor, [0, 1, 2, 3, 4], [[0, 2], [1, 3], [0, 4]]),
    ],
)
def test_known_values(op, row, expected, device):
    x = torch.tensor(row, dtype=torch.float32, device=device).view(1, 1, 1, -1)
    for flags, values in zip(RULES, expected, strict=True):
        assert op(x, (1, len(values)), **flags).flatten().tolist() == values
        assert op(x.mT, (len(values), 1), **flags).flatten().tolist() == values


@pytest.mark.parametrize("case", recorded.load("resize"))
def test_recorded_from_tensorflow(case, device):
    op = partial(getattr(tg, case["op"]), **case["attrs"])
    arrays = recorded.arrays_on(device, case)
    if case.get("error"):
        with pytest.raises(ValueError, match=case["op"]):
            op(arrays["input"], data_format="NHWC")
        return
    for call in (
        partial(op, data_format="NHWC"),
        lambda x: op(x.permute(0, 3, 1, 2).contiguous()).permute(0, 2, 3, 1),
    ):
        output, grad = both_ways(call, [arrays["input"]], arrays["grad_output"])
        tolerance = 1e-5 if case["op"] == "resize_bilinear" else 0
        torch.testing.assert_close(output, arrays["output"], rtol=0, atol=tolerance)
        torch.testing.assert_close(grad, arrays["grad_input"], rtol=0, atol=1e-5)


@pytest.mark.parametrize("case", recorded.load("resize_methods"))
def test_methods_recorded_from_tensorflow(case, device):
    op, arrays = (
        partial(tg.resize, **case["attrs"], data_format="NHWC"),
        recorded.arrays_on(device, case),
    )
    output, grad = both_ways(op, [arrays["input"]], arrays.get("grad_output"))
    # TensorFlow's builds differ in whether they fuse a coordinate, which shows on long axes.
    tolerance = 2e-5 if max(arrays["input"].shape) < 20 else 2e-4
    torch.testing.assert_close(output, arrays["output"], rtol=1e-5, atol=tolerance)
    if "grad_input" in arrays:
        torch.testing.assert_close(grad, arrays["grad_input"], rtol=1e-5, atol=tolerance)


@pytest.mark.parametrize("method", ["area", "bicubic", "gaussian", "lanczos5"])
def test_methods_have_true_adjoints(method, device):
    x = torch.randn(1, 1, 9, 3, dtype=torch.float64, device=device, requires_grad=True)
    assert torch.autograd.gradcheck(
        partial(tg.resize, size=(4, 7), method=method, antialias=True), x
    )


@pytest.mark.parametrize("flags", [{"half_pixel_centers": False}, {"align_corners": True}], ids=str)
def test_the_layer_has_tensorflow_1s_rules_too(flags, device):
    x, corners = torch.randn(1, 2, 5, 6, device=device), "align_corners" in flags
    assert_same(tg.nn.Resize((7, 4), **flags)(x), tg.resize_bilinear(x, (7, 4), corners))
    assert_same(
        tg.nn.Resize((1, 1), "nearest", **flags)(x, (7, 4)),
        tg.resize_nearest_neighbor(x, (7, 4), corners),
    )


@pytest.mark.seeds(200)
def test_random_shapes_match_the_reference(seed, device):
    rng = random.Random(seed)
    op = rng.choice(list(OPS))
    channels = rng.choice([1, 2, 3, 4, 7, 8, 16, 21, 40, 70, 264])
    most = rng.choice([(40, 40), (6, 600), (300, 5)] if channels < 40 else [(12, 30)])
    sides, size = ([log_uniform(rng, limit) for limit in most] for _ in range(2))
    x = torch.randn(rng.randint(1, 3), channels, *sides).to(device, rng.choice(FLOATS))
    options = {**rng.choice(RULES), "data_format": rng.choice(["NCHW", "NHWC"])}
    if options["data_format"] == "NHWC":
        x = x.movedim(1, 3).contiguous()
    assert_matches_reference(
        lambda x: op(x, size, **options), lambda x: OPS[op](x, size, **options), [x]
    )


@pytest.mark.parametrize("op", [tg.resize_nearest_neighbor, tg.resize_bilinear])
@pytest.mark.parametrize(
    ("shape", "size"),
    [
        ((2, 1, 2, 1), (3, 70000)),  # a band too wide for a tile
        ((1, 2, 1, 2), (20000, 2)),
        ((1, 300, 70, 3), (310, 1500)),  # several tiles each way
        ((1, 3, 5, 5000), (4, 9)),  # more channels than a tile holds
        ((700, 3, 3, 1), (5, 5)),  # many planes in a tile
    ],
    ids=str,
)
def test_extreme_shapes(op, shape, size, device):
    options = {"size": size, "half_pixel_centers": True, "data_format": "NHWC"}
    x = torch.randn(shape, dtype=torch.float64, device=device)
    assert_matches_reference(partial(op, **options), partial(OPS[op], **options), [x])


@pytest.mark.seeds(60)
def test_thin_planes_give_the_same_together_as_alone(seed, device):
    rng = random.Random(seed)
    channels, planes = rng.choice([1, 1, 2, 3]), rng.choice([2, 7, 16, 17, 70])
    sides, size = ([log_uniform(rng, 60), log_uniform(rng, 9)] for _ in range(2))
    x = torch.randn(planes, *sides, channels).to(device, rng.choice(FLOATS))
    x[-1, 0, 0] = math.nan
    method = rng.choice(["nearest", "bilinear", "bicubic", "area"])
    op = partial(tg.resize, size=size, method=method, data_format="NHWC")
    upstream = torch.randn_like(op(x))
    alone = [both_ways(op, [x[i : i + 1]], upstream[i : i + 1]) for i in range(planes)]
    for together, parts in zip(both_ways(op, [x], upstream), zip(*alone, strict=True), strict=True):
        assert_near(together.nan_to_num(7), torch.cat(parts).nan_to_num(7))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int16, torch.int32, torch.int64], ids=str)
@pytest.mark.parametrize("channels", [1, 3, 5, 24])
@pytest.mark.parametrize("width", [7, 29, 64, 333])
def test_nearest_copies_pixels_of_every_size(dtype, channels, width, device):
    x = torch.randint(250, (2, 9, 50, channels), dtype=dtype, device=device)
    expected = OPS[tg.resize_nearest_neighbor](x.cpu().double(), (14, width), "NHWC")
    assert_same(tg.resize_nearest_neighbor(x, (14, width), data_format="NHWC"), expected.to(dtype))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.int64, torch.bool], ids=str)
@pytest.mark.parametrize("size", [(5, 70), (50, 11)])
def test_bilinear_turns_integers_into_float32(dtype, size, device):
    x = torch.randint(256, (2, 3, 20, 40), device=device).to(dtype)
    assert_same(tg.resize_bilinear(x, size), tg.resize_bilinear(x.float(), size))


@pytest.mark.parametrize("op", OPS)
def test_complex_parts_are_resized_apart(op, device):
    x = torch.randn(2, 3, 5, 6, dtype=torch.complex64, device=device).conj()
    assert_same(op(x, (9, 4)), torch.complex(op(x.real, (9, 4)), op(x.imag, (9, 4))))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("op", [tg.resize_nearest_neighbor_grad, tg.resize_bilinear_grad])
def test_16_bit_gradients_sum_in_float32(op, dtype, device):
    assert op(torch.ones(1, 1, 1, 4096, dtype=dtype, device=device), (1, 1)).item() == 4096


def test_infinity_reaches_only_the_outputs_that_read_it(device):
    x = torch.tensor([1, math.inf, 3], device=device).expand(1, 1, 20, 3)
    assert tg.resize_bilinear(x, (20, 6))[0, 0, 7].tolist() == [1, *[math.inf] * 3, 3, 3]


def test_a_white_image_stays_white(device):
    white = torch.full((1, 3, 32, 32), 255, dtype=torch.uint8, device=device)
    assert (tg.resize(white, (224, 224)).to(torch.uint8) == 255).all()


@pytest.mark.seeds(100)
def test_bilinear_keeps_a_flat_image_exactly_flat(seed, device):
    rng = random.Random(seed)
    channels = rng.choice([1, 2, 3, 7, 16, 21, 40, 70])
    most = rng.choice([(40, 40), (3, 600), (300, 5)] if channels < 40 else [(12, 30)])
    sides, size = ([log_uniform(rng, limit) for limit in most] for _ in range(2))
    levels = torch.randn(rng.choice([1, 20]), 1, 1, channels).to(device, rng.choice(FLOATS))
    levels[0, ..., 0] = rng.choice([255, math.inf, -math.inf, torch.finfo(levels.dtype).max])
    x = levels.expand(-1, *sides, -1).contiguous()
    result = tg.resize_bilinear(x, size, **rng.choice(RULES), data_format="NHWC")
    assert_same(result, levels.expand_as(result))


@pytest.mark.parametrize("method", ["bilinear", "bicubic", "lanczos3", "lanczos5"])
@pytest.mark.parametrize("antialias", [False, True])
@pytest.mark.parametrize(
    "shape", [(1, 5, 5, 1), (1, 40, 40, 1), (1, 5, 5, 20), (1, 5, 5, 70)], ids=str
)
def test_a_zero_weight_reads_nothing(method, antialias, shape, device):
    x = torch.ones(shape, device=device)
    x[:, 2, 2] = math.inf
    op = partial(tg.resize, size=shape[1:3], method=method, antialias=antialias, data_format="NHWC")
    assert_same(both_ways(op, [x], x), [x, x])


@pytest.mark.parametrize("ratio", [3, 33])
@pytest.mark.parametrize("channels", [1, 40])
def test_a_zero_weight_amid_the_taps_reads_nothing(ratio, channels, device):
    x = torch.ones(1, 1, 5 * ratio, channels, device=device)
    x[:, :, 5 * ratio // 2] = math.inf  # the centre of one target, and a zero of its neighbours
    result = tg.resize(x, (1, 5), "bicubic", True, "NHWC")
    assert_near(result, x[:, :, ratio // 2 :: ratio])


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("flags", RULES, ids=str)
@pytest.mark.parametrize("size", [(20, 24), (40, 72), (7, 9), (31, 5)])
def test_nan_reaches_only_the_outputs_that_read_it(op, flags, size, device):
    marked = torch.rand(1, 2, 20, 24) < 0.03
    x = torch.randn(marked.shape).masked_fill(marked, math.nan).to(device)
    assert_same(op(x, size, **flags).isnan(), OPS[op](marked.double(), size, **flags) > 0)


@pytest.mark.parametrize(
    "size",
    [
        [5, 7],
        torch.Size([5, 7]),
        (np.int64(5), np.int32(7)),
        np.array([5, 7]),
        torch.tensor([5, 7]),
    ],
    ids=["list", "Size", "NumPy integers", "array", "tensor"],
)
def test_forms_of_size(size, device):
    x = torch.randn(1, 2, 3, 4, device=device)
    assert_same(tg.resize_bilinear(x, size), tg.resize_bilinear(x, (5, 7)))


def test_agrees_with_pytorch_where_the_rules_are_the_same(device):
    x = torch.randn(2, 3, 17, 23, device=device)
    assert_same(tg.resize_nearest_neighbor(x, (40, 9)), F.interpolate(x, (40, 9)))
    for corners in (False, True):
        expected = F.interpolate(x, (40, 9), mode="bilinear", align_corners=corners)
        assert_near(tg.resize_bilinear(x, (40, 9), corners, not corners), expected)


@pytest.mark.parametrize("op", [tg.resize_nearest_neighbor, tg.resize_bilinear])
@pytest.mark.parametrize("data_format", ["NCHW", "NHWC"])
@pytest.mark.large
def test_past_2_to_the_31_elements(op, data_format, device):
    grad_op = getattr(tg, f"{op.__name__}_grad")
    shape = (70000, 2, 8, 8) if data_format == "NCHW" else (70000, 8, 8, 2)
    x = torch.randn(shape, device=device).bfloat16()
    large = op(x, (128, 128), data_format=data_format)
    assert large.numel() > 2**31
    assert_same(large[-3:], op(x[-3:], (128, 128), data_format=data_format))
    back = grad_op(large, (8, 8), data_format=data_format)
    assert_same(back[-3:], grad_op(large[-3:], (8, 8), data_format=data_format))


@pytest.mark.large
def test_one_plane_past_2_to_the_31_elements(device):
    x = torch.arange(4, dtype=torch.bfloat16, device=device).view(1, 1, 2, 2)
    large = tg.resize_nearest_neighbor(x, (2**16, 2**15 + 2**14))
    assert large[0, 0, -1, -1] == 3
    assert_same(tg.resize_bilinear(large, (2, 2), align_corners=True), x)


@pytest.mark.large
@pytest.mark.parametrize("op", [tg.resize_nearest_neighbor, tg.resize_bilinear])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize(
    ("shape", "size"),
    [
        ((70000, 2, 3, 2), (2, 5)),
        ((1, 70000, 3, 2), (2, 5)),
        ((1, 2, 3, 2), (70000, 5)),
        ((1, 2, 70000, 2), (9, 5)),
    ],
    ids=str,
)
def test_axes_past_65535(shape, size, layout, op, device):
    x = torch.randn(shape, dtype=torch.float64, device=device).contiguous(memory_format=layout)
    assert_matches_reference(partial(op, size=size), partial(OPS[op], size=size), [x])
