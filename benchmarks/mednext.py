"""A 3-D segmentation network in the shape of MedNeXt-S (Roy et al., 2023), from stock layers."""

from itertools import pairwise

import torch.nn.functional as F
from torch import Tensor, nn


class Block(nn.Module):
    """An inverted bottleneck. Gaining channels halves the sides, and losing some doubles them."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.doubles = outputs < inputs
        layer = nn.ConvTranspose3d if self.doubles else nn.Conv3d
        stride = 1 if inputs == outputs else 2
        self.body = nn.Sequential(
            layer(inputs, inputs, 3, stride, 1, groups=inputs),
            nn.GroupNorm(inputs, inputs),
            nn.Conv3d(inputs, 2 * inputs, 1),
            nn.GELU(),
            nn.Conv3d(2 * inputs, outputs, 1),
        )
        self.shortcut = nn.Identity() if stride == 1 else layer(inputs, outputs, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        y = self.body(x) + self.shortcut(x)
        return F.pad(y, [1, 0] * 3) if self.doubles else y


def stage(channels: int) -> nn.Module:
    return nn.Sequential(Block(channels, channels), Block(channels, channels))


class MedNeXt(nn.Module):
    def __init__(self, classes: int = 4) -> None:
        super().__init__()
        steps = list(pairwise([32, 64, 128, 256, 512]))
        self.stem, self.head = nn.Conv3d(1, 32, 1), nn.Conv3d(32, classes, 1)
        self.encoders = nn.ModuleList(stage(fine) for fine, _ in steps)
        self.downs = nn.ModuleList(Block(fine, coarse) for fine, coarse in steps)
        self.bottom = stage(512)
        self.ups = nn.ModuleList(Block(coarse, fine) for fine, coarse in reversed(steps))
        self.decoders = nn.ModuleList(stage(fine) for fine, _ in reversed(steps))

    def forward(self, x: Tensor) -> Tensor:
        x, skips = self.stem(x), []
        for encoder, down in zip(self.encoders, self.downs, strict=True):
            skips.append(encoder(x))
            x = down(skips[-1])
        x = self.bottom(x)
        for up, decoder in zip(self.ups, self.decoders, strict=True):
            x = decoder(up(x) + skips.pop())
        return self.head(x)
