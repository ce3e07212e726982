"""Save a TorchScript model that uses every family, with an example and its results inside."""

import sys

import torch
from torch import nn

import torch_gradops as tg
from tests import torchscript


class EveryFamily(nn.Module):
    def forward(self, x):
        x = tg.resize_bilinear(x, (2 * x.shape[2], 2 * x.shape[3]), half_pixel_centers=True)
        return tg.resize_nearest_neighbor(x.tanh(), (9, 7))


def with_example():
    torch.manual_seed(0)
    model, example = EveryFamily(), torch.randn(2, 3, 6, 5, requires_grad=True)
    expected = model(example)
    (expected_grad,) = torch.autograd.grad(expected, example, expected)
    model.register_buffer("example", example.detach())
    model.register_buffer("expected", expected.detach())
    model.register_buffer("expected_grad", expected_grad)
    return model


if __name__ == "__main__":
    torchscript.script(with_example()).save(sys.argv[1])
