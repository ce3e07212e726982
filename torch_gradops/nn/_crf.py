"""Layers that train through a fully connected CRF."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from .._lattice import refuse_onnx
from .._thetas import Theta, split


def _numbers(op: str, name: str, theta: Theta | None) -> list[float]:
    if isinstance(theta, Tensor) and theta.requires_grad:
        raise TypeError(
            f"{op}: {name} must be fixed numbers, got a tensor that requires a gradient"
        )
    numbers, tensor = split(theta)
    numbers = numbers if tensor is None else tensor.double().flatten().tolist()
    if not all(0 < number < math.inf for number in numbers):
        raise ValueError(f"{op}: {name} must be positive and finite, got {theta}")
    return numbers


def _exp(log_scale: Tensor | None) -> Tensor | None:
    if log_scale is None:
        return None
    return log_scale.to(torch.promote_types(log_scale.dtype, torch.float32)).exp()


class CrfRnn(nn.Module):
    """CRF-RNN (Zheng et al., 2015): mean-field inference as a layer, from logits to logits.

    It loads a crfasrnn_pytorch state dict as it is. Shapes and thetas are those of `dense_crf`, and
    `theta_beta` may be left out, for 3, only with uint8 images.

    With `learn_thetas`, each theta is multiplied by the exponential of a parameter that starts at
    zero, so it stays positive. `thetas()` gives the current values.
    """

    theta_alpha: list[float]
    theta_beta: list[float]
    theta_gamma: list[float]

    def __init__(
        self,
        num_classes: int,
        num_iterations: int = 5,
        *,
        theta_alpha: Theta = 160.0,
        theta_beta: Theta | None = None,
        theta_gamma: Theta = 3.0,
        learn_thetas: bool = False,
    ) -> None:
        super().__init__()
        if num_classes < 1:
            raise ValueError(f"CrfRnn: num_classes must be 1 or more, got {num_classes}")
        if num_iterations < 0:
            raise ValueError(f"CrfRnn: num_iterations must be 0 or more, got {num_iterations}")
        self.num_classes, self.num_iterations = int(num_classes), int(num_iterations)
        self.spatial_ker_weights = nn.Parameter(3 * torch.eye(num_classes))
        self.bilateral_ker_weights = nn.Parameter(5 * torch.eye(num_classes))
        self.compatibility_matrix = nn.Parameter(torch.eye(num_classes))
        self.theta_alpha = _numbers("CrfRnn", "theta_alpha", theta_alpha)
        self.theta_beta = _numbers("CrfRnn", "theta_beta", theta_beta)
        self.theta_gamma = _numbers("CrfRnn", "theta_gamma", theta_gamma)
        self.log_alpha_scale, self.log_beta_scale, self.log_gamma_scale = (
            nn.Parameter(torch.zeros(max(len(theta), 1))) if learn_thetas else None
            for theta in (self.theta_alpha, self.theta_beta, self.theta_gamma)
        )

    @classmethod
    def from_keras(
        cls,
        spatial_ker_weights: Any,
        bilateral_ker_weights: Any,
        compatibility_matrix: Any,
        **options: Any,
    ) -> "CrfRnn":
        """Make the layer from the three arrays of crfasrnn_keras's `get_weights()`.

        Keras subtracts the pairwise term that this layer adds, so its last matrix changes sign.
        """
        given = (spatial_ker_weights, bilateral_ker_weights, compatibility_matrix)
        spatial, bilateral, compatibility = (torch.as_tensor(array) for array in given)
        shapes = [list(matrix.shape) for matrix in (spatial, bilateral, compatibility)]
        if spatial.dim() != 2 or shapes != [[len(spatial)] * 2] * 3:
            raise ValueError(f"CrfRnn.from_keras: the arrays must all be [C, C], got {shapes}")
        layer = cls(len(spatial), **options)
        with torch.no_grad():
            layer.spatial_ker_weights.copy_(spatial)
            layer.bilateral_ker_weights.copy_(bilateral)
            layer.compatibility_matrix.copy_(-compatibility)
        return layer

    def thetas(self) -> dict[str, list[float]]:
        """Return the bandwidths in use, with what has been learned."""
        starts = {
            "theta_alpha": (self.theta_alpha, self.log_alpha_scale),
            "theta_beta": (self.theta_beta or [3.0], self.log_beta_scale),
            "theta_gamma": (self.theta_gamma, self.log_gamma_scale),
        }
        return {
            name: start if scale is None else (torch.tensor(start) * scale.cpu().exp()).tolist()
            for name, (start, scale) in starts.items()
        }

    def forward(self, logits: Tensor, image: Tensor) -> Tensor:
        refuse_onnx("CrfRnn")
        alpha, beta = _exp(self.log_alpha_scale), _exp(self.log_beta_scale)
        gamma = _exp(self.log_gamma_scale)
        spatial = torch.ops.torch_gradops.image_lattice(
            "CrfRnn", logits, image, False, self.theta_gamma, gamma, self.theta_beta, None
        )
        bilateral = torch.ops.torch_gradops.image_lattice(
            "CrfRnn", logits, image, True, self.theta_alpha, alpha, self.theta_beta, beta
        )
        return torch.ops.torch_gradops.crf_rnn(
            logits,
            spatial,
            bilateral,
            self.spatial_ker_weights,
            self.bilateral_ker_weights,
            self.compatibility_matrix,
            self.num_iterations,
        )

    def extra_repr(self) -> str:
        return f"{self.num_classes}, num_iterations={self.num_iterations}"


class DenseCrfLoss(nn.Module):
    """The dense-CRF loss of Tang et al. (2018), for weakly supervised segmentation.

    It is `-sum(p * bilateral(p)) / N`, with `p` the masked probabilities, and is at least float32.
    `theta_beta` may be left out, for 15, only with uint8 images. With `scale_factor`, the inputs
    are resized first and `theta_alpha` is scaled alike.
    """

    theta_alpha: list[float]
    theta_beta: list[float]

    def __init__(
        self,
        *,
        theta_alpha: Theta = 100.0,
        theta_beta: Theta | None = None,
        scale_factor: float = 1.0,
    ) -> None:
        super().__init__()
        (self.scale_factor,) = _numbers("DenseCrfLoss", "scale_factor", scale_factor)
        self.theta_alpha = _numbers("DenseCrfLoss", "theta_alpha", theta_alpha)
        self.theta_beta = _numbers("DenseCrfLoss", "theta_beta", theta_beta)

    def forward(self, probabilities: Tensor, image: Tensor, mask: Tensor | None = None) -> Tensor:
        """Take probabilities from 0 to 1, and a mask of [N, H, W] or [N, 1, H, W]."""
        refuse_onnx("DenseCrfLoss")
        masked, guide = torch.ops.torch_gradops.dense_crf_loss_inputs(
            probabilities, image, mask, self.scale_factor
        )
        theta_alpha = [theta * self.scale_factor for theta in self.theta_alpha]
        lattice = torch.ops.torch_gradops.image_lattice(
            "DenseCrfLoss", masked, guide, True, theta_alpha, None, self.theta_beta, None
        )
        return torch.ops.torch_gradops.dense_crf_loss(masked, lattice)
