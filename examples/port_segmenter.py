"""Port the Keras network of `port_keras.py`, and compare it with what TensorFlow recorded.

A second port takes the nearest `torch.nn` layers. It has the right shapes and the wrong numbers.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

import torch_gradops as tg

RECORDING = Path(__file__).parent.parent / "tests/recorded/segmenter.npz"
Arrays = dict[str, Tensor]


class Segmenter(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = tg.nn.Conv2d(3, 8, 3, stride=2, padding="same")
        self.depthwise = tg.nn.Conv2d(8, 16, 5, stride=2, padding="same", groups=8)
        self.atrous = tg.nn.Conv2d(16, 12, 3, padding="same", dilation=2)
        self.up = tg.nn.ConvTranspose2d(12, 8, 3, stride=2, padding="same")
        self.head = tg.nn.ConvTranspose2d(16, 5, 4, stride=2, padding="same")

    def shrink(self, x: Tensor) -> Tensor:
        return tg.max_pool2d(x, 3, 2, "SAME")

    def smooth(self, x: Tensor) -> Tensor:
        return tg.avg_pool2d(x, 3, 1, "SAME")

    def resize(self, x: Tensor, size: list[int]) -> Tensor:
        return tg.resize_bilinear(x, size, half_pixel_centers=True)

    def forward(self, images: Tensor) -> Tensor:
        skip = self.stem(images).relu()
        x = self.smooth(self.atrous(self.shrink(self.depthwise(skip).relu())).relu())
        x = self.resize(self.up(x).relu()[:, :, :-1, 1:], [skip.shape[2], skip.shape[3]])
        logits = self.head(torch.cat([x, skip], 1))
        return logits[:, :, : images.shape[2], : images.shape[3]]


class NaiveSegmenter(Segmenter):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, 8, 3, stride=2, padding=1)
        self.depthwise = nn.Conv2d(8, 16, 5, stride=2, padding=2, groups=8)
        self.atrous = nn.Conv2d(16, 12, 3, padding=2, dilation=2)
        self.up = nn.ConvTranspose2d(12, 8, 3, stride=2, padding=1, output_padding=1)
        self.head = nn.ConvTranspose2d(16, 5, 4, stride=2, padding=1)

    def shrink(self, x: Tensor) -> Tensor:
        return F.max_pool2d(x, 3, 2, padding=1)

    def smooth(self, x: Tensor) -> Tensor:
        return F.avg_pool2d(x, 3, 1, padding=1)

    def resize(self, x: Tensor, size: list[int]) -> Tensor:
        return F.interpolate(x, size, mode="bilinear")


def state_from_keras(weights: Arrays) -> Arrays:
    """Rename and reorder Keras's weights, or their gradients."""
    state = {}
    for name, values in weights.items():
        if name == "depthwise.kernel":  # [H, W, C, multiplier] is a grouped [H, W, 1, O]
            values = values.flatten(2).unsqueeze(2)
        if name.endswith("kernel"):  # the same order is right for transposed layers
            state[name.replace("kernel", "weight")] = values.permute(3, 2, 0, 1)
        elif name.endswith("bias"):
            state[name] = values
    return state


def read_recording(path: Path) -> tuple[Arrays, dict[str, Arrays]]:
    """Return the weights, and each image size's inputs, logits and gradients."""
    groups: dict[str, Arrays] = {}
    with np.load(path) as data:
        for key in data.files:
            group, name = key.split("/")
            groups.setdefault(group, {})[name] = torch.from_numpy(data[key])
    return groups.pop("weights"), groups


def errors(model: nn.Module, weights: Arrays, case: Arrays) -> tuple[float, float]:
    """Return the worst error of the logits and of any gradient, each over its largest value."""

    def error(actual: Tensor, expected: Tensor) -> float:
        return float((actual.detach() - expected).abs().max() / expected.abs().max())

    model.load_state_dict(state_from_keras(weights))
    model.zero_grad()
    logits = model(case["images"].permute(0, 3, 1, 2) / 127.5 - 1)
    F.cross_entropy(logits, case["labels"].long()).backward()
    expected = state_from_keras(case)
    gradients = [error(weight.grad, expected[name]) for name, weight in model.named_parameters()]
    return error(logits.permute(0, 2, 3, 1), case["logits"]), max(gradients)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", nargs="?", type=Path, default=RECORDING)
    weights, cases = read_recording(parser.parse_args().recording)
    print("Worst error against TensorFlow, as a share of the largest value\n")
    print(f"{'image':8}{'port':15}{'logits':>9}{'gradients':>11}")
    for size, case in cases.items():
        for name, model in (("torch_gradops", Segmenter()), ("torch.nn", NaiveSegmenter())):
            logits, gradients = errors(model, weights, case)
            print(f"{size:8}{name:15}{logits:9.1e}{gradients:11.1e}")


if __name__ == "__main__":
    main()
