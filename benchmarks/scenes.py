"""Guide images for the lattice and CRF benchmarks, and pydensecrf set up on them."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import skimage
import torch
from torch import Tensor


@cache
def guide(name: str) -> Tensor:
    """Return a uint8 [1, channels, *sides] guide."""
    if name in ("astronaut", "retina"):
        return torch.from_numpy(getattr(skimage.data, name)()).permute(2, 0, 1)[None].contiguous()
    if name == "astronaut x10":
        return guide("astronaut").repeat(1, 1, 5, 2)
    if name == "flat":
        return torch.zeros_like(guide("astronaut"))
    if name == "noise":
        return torch.randint(256, (1, 3, 512, 512), dtype=torch.uint8)
    sides = [int(side) for side in name.removeprefix("volume ").split("x")]
    coarse = torch.rand(1, 1, *(side // 16 for side in sides))
    return (255 * torch.nn.functional.interpolate(coarse, sides, mode="trilinear")).byte()


class Pydensecrf:
    """The rival, with its inputs already in its own layout. It uses one thread."""

    def __init__(self, logits: Tensor, image: Tensor) -> None:
        self.labels, self.height, self.width = logits.shape[1:]
        self.unary = -logits.detach()[0].flatten(1).cpu().numpy()
        self.image = np.ascontiguousarray(image[0].permute(1, 2, 0).cpu().numpy())

    def model(self, gamma: float | None, alpha_beta: tuple[float, float] | None) -> Any:
        from pydensecrf.densecrf import DenseCRF2D

        crf = DenseCRF2D(self.width, self.height, self.labels)
        crf.setUnaryEnergy(self.unary)
        if gamma:
            crf.addPairwiseGaussian(sxy=gamma, compat=3)
        if alpha_beta:
            alpha, beta = alpha_beta
            crf.addPairwiseBilateral(sxy=alpha, srgb=beta, rgbim=self.image, compat=10)
        return crf


def pydensecrf_on_points(values: Tensor, features: Tensor, symmetric: bool) -> Callable[[], Any]:
    """Return what builds the rival's lattice for one batch entry of any features."""
    from pydensecrf.densecrf import NO_NORMALIZATION, NORMALIZE_SYMMETRIC, DenseCRF

    unary, positions = (t.detach()[0].float().cpu().numpy() for t in (values, features))
    normalization = NORMALIZE_SYMMETRIC if symmetric else NO_NORMALIZATION

    def model() -> Any:
        crf = DenseCRF(unary.shape[1], len(unary))
        crf.setUnaryEnergy(unary)
        crf.addPairwiseEnergy(positions, compat=1, normalization=normalization)
        return crf

    return model
