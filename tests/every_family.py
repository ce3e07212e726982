"""A model that calls every family. Run as a module, it saves itself as TorchScript."""

import sys

import torch
from torch import nn

import torch_gradops as tg

from . import torchscript


class EveryFamily(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = tg.nn.Conv2d(3, 4, 3, stride=2, padding="same")
        self.depthwise = nn.Parameter(torch.randn(3, 3, 4, 1))
        self.up = tg.nn.ConvTranspose2d(4, 3, 3, stride=2, padding="same")
        self.resize = tg.nn.Resize(method="lanczos3", antialias=True)
        self.crf = tg.nn.CrfRnn(3, 2, theta_alpha=5, theta_beta=0.5, learn_thetas=True)
        self.loss = tg.nn.DenseCrfLoss(theta_alpha=5, theta_beta=0.5)

    def forward(self, x):
        size, image = (x.shape[2], x.shape[3]), x.detach()
        y = tg.depthwise_conv2d(self.stem(x), self.depthwise, padding="SAME").tanh()
        y = self.up(tg.max_pool2d(y, 2, 1, "SAME") + tg.avg_pool2d(y, 3, 1, "SAME"))
        y = tg.strided_slice(y, [0, 0, 1, -1], [0, 0, 0, 0], [1, 1, 1, -1], 3, 15)
        y = tg.interpolate(y, scale_factor=2.0, mode="bicubic")
        y = tg.resize_bilinear(y, size) + tg.resize_nearest_neighbor(y, size) + self.resize(y, size)
        y = tg.high_dim_filter(y, image, False) + tg.lattice_filter(
            y, tg.build_lattice(image), "after"
        )
        y = tg.dense_crf(0.2 * self.crf(y, image), image, 2, 5.0, 0.5, 1.0, 0.5, 0.5)
        return y + 1e-3 * self.loss(y, image)


def with_example():
    """Return the model, holding an input and its results as buffers."""
    torch.manual_seed(0)
    model, example = EveryFamily(), torch.randn(2, 3, 9, 10, requires_grad=True)
    expected = model(example)
    (expected_grad,) = torch.autograd.grad(expected, example, expected)
    model.register_buffer("example", example.detach())
    model.register_buffer("expected", expected.detach())
    model.register_buffer("expected_grad", expected_grad)
    return model


def exported(model, example):
    sides = {2: torch.export.Dim.DYNAMIC, 3: torch.export.Dim.DYNAMIC}
    return torch.export.export(model, (example,), dynamic_shapes=[sides])


if __name__ == "__main__":
    torchscript.script(with_example()).save(sys.argv[1])
