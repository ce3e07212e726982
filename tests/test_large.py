"""Tensors past 2^31 elements. Run by `make test-large`; needs about 14 GiB."""

import pytest
import torch

import torch_gradops as tg

from .checks import assert_same

pytestmark = pytest.mark.large


@pytest.mark.parametrize("op", [tg.resize_nearest_neighbor, tg.resize_bilinear])
@pytest.mark.parametrize("data_format", ["NCHW", "NHWC"])
def test_resize(op, data_format, device):
    grad_op = getattr(tg, f"{op.__name__}_grad")
    shape = (70000, 2, 8, 8) if data_format == "NCHW" else (70000, 8, 8, 2)
    x = torch.randn(shape, device=device).bfloat16()
    large = op(x, (128, 128), data_format=data_format)
    assert large.numel() > 2**31
    assert_same(large[-3:], op(x[-3:], (128, 128), data_format=data_format))
    back = grad_op(large, (8, 8), data_format=data_format)
    assert_same(back[-3:], grad_op(large[-3:], (8, 8), data_format=data_format))


def test_resize_one_plane(device):
    x = torch.arange(4, dtype=torch.bfloat16, device=device).view(1, 1, 2, 2)
    large = tg.resize_nearest_neighbor(x, (2**16, 2**15 + 2**14))
    assert large[0, 0, -1, -1] == 3
    assert_same(tg.resize_bilinear(large, (2, 2), align_corners=True), x)
