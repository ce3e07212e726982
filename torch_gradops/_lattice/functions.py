"""Gaussian filtering in any number of dimensions, on a permutohedral lattice."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._onnx import lacks
from .._recording import recorded
from .thetas import Theta, split


class Lattice(NamedTuple):
    """What `build_lattice` returns. D is the number of features and M that of vertices."""

    weights: Tensor  # [N, D + 1, *points]: of each point's corners; carries the gradient
    vertices: Tensor  # [N, D + 1, *points]: each corner's vertex
    neighbors: Tensor  # [D + 1, M, 2]: the vertices one step either way, or -1
    order: Tensor  # the places in `vertices`, sorted by vertex
    starts: Tensor  # [M + 1]: where each vertex begins in `order`

    def to(self, *args: Any, **kwargs: Any) -> "Lattice":
        """Move the lattice to a device, or give its weights another type.

        Args:
            args, kwargs: Those of `Tensor.to`. The indices keep their type.

        Returns:
            A lattice whose weights still carry the gradient.

        Example:
            >>> tg.build_lattice(torch.rand(1, 2, 50)).to("cpu", torch.float64).weights.dtype
            torch.float64
        """
        weights = self.weights.to(*args, **kwargs)
        return Lattice(weights, *(indices.to(weights.device) for indices in self[1:]))


Lattice.__module__ = "torch_gradops._lattice"  # as saved files name it
torch.serialization.add_safe_globals([Lattice])


@recorded(lacks("build_lattice"))
def build_lattice(features: Tensor) -> Lattice:
    """Build the lattice for features of shape [N, D, *points], measured in bandwidths.

    D is from 1 to 32, and the features are finite and at most 2^20 in magnitude. Gradients reach
    them through the lattice's weights.
    """
    weights, vertices, neighbors, order, starts = torch.ops.torch_gradops.build_lattice(features)
    return Lattice(weights, vertices, neighbors, order, starts)


@recorded(lacks("lattice_filter"))
def lattice_filter(
    values: Tensor, lattice: Lattice, normalize: str = "none", transpose: bool = False
) -> Tensor:
    """Approximate `sum_j exp(-|f_i - f_j|^2 / 2) * values_j` at every point `i`, up to a scale.

    Args:
        values: [N, C, *points], with the batch and points of the lattice.
        lattice: From `build_lattice`.
        normalize: Divide by the filtered ones "after" or "before" the filter, by their root on
            both sides ("symmetric"), or not at all ("none").
        transpose: Apply the adjoint of the normalised filter.
    """
    return torch.ops.torch_gradops.lattice_filter(values, list(lattice), normalize, transpose)


def image_lattice(
    op: str, values: Tensor, image: Tensor, bilateral: bool, position: Theta, color: Theta | None
) -> list[Tensor]:
    position_numbers, position_factor = split(position)
    color_numbers, color_factor = split(color)
    return torch.ops.torch_gradops.image_lattice(
        op, values, image, bilateral, position_numbers, position_factor, color_numbers, color_factor
    )


@recorded(lacks("high_dim_filter"))
def high_dim_filter(
    input: Tensor,
    rgb: Tensor,
    bilateral: bool,
    theta_alpha: Theta = 1.0,
    theta_beta: Theta = 1.0,
    theta_gamma: Theta = 1.0,
    backwards: bool = False,
) -> Tensor:
    """Apply CRF-RNN's unnormalised spatial or bilateral filter.

    A theta is a number or one per axis or channel. Given as a tensor, it can be learned.

    Args:
        input: [C, H, W], [N, C, H, W] or [N, C, D, H, W].
        rgb: The guide, of the same size, with any channels and type.
        bilateral: Whether the guide's values count, as well as the pixels' positions.
        theta_alpha: The bilateral filter's width in pixels.
        theta_beta: Its width in the guide's own units.
        theta_gamma: The spatial filter's width in pixels.
        backwards: Apply the transposed filter.
    """
    if bilateral:
        lattice = image_lattice("high_dim_filter", input, rgb, True, theta_alpha, theta_beta)
    else:
        lattice = image_lattice("high_dim_filter", input, rgb, False, theta_gamma, None)
    return torch.ops.torch_gradops.image_filter(input, lattice, "none", backwards)


@recorded(lacks("bilateral_filter"))
def bilateral_filter(input: Tensor, guide: Tensor, theta_alpha: Theta, theta_beta: Theta) -> Tensor:
    """Average each pixel with those that are near it and alike in `guide`.

    Shapes and thetas are those of `high_dim_filter`.
    """
    lattice = image_lattice("bilateral_filter", input, guide, True, theta_alpha, theta_beta)
    return torch.ops.torch_gradops.image_filter(input, lattice, "after", False)
