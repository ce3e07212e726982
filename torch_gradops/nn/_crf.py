"""Layers that train through a fully connected CRF."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from .._lattice.thetas import Theta, split
from .._onnx import lacks
from .._recording import recorded

_THETAS = ("theta_alpha", "theta_beta", "theta_gamma")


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


@recorded(lacks("CrfRnn"))
def _crf_rnn(
    logits: Tensor,
    image: Tensor,
    matrices: tuple[Tensor, Tensor, Tensor],
    num_iterations: int,
    thetas: tuple[list[float], list[float], list[float]],
    log_scales: tuple[Tensor | None, Tensor | None, Tensor | None],
) -> Tensor:
    alpha, beta, gamma = thetas
    spatial = torch.ops.torch_gradops.image_lattice(
        "CrfRnn", logits, image, False, gamma, _exp(log_scales[2]), beta, None
    )
    bilateral = torch.ops.torch_gradops.image_lattice(
        "CrfRnn", logits, image, True, alpha, _exp(log_scales[0]), beta, _exp(log_scales[1])
    )
    return torch.ops.torch_gradops.crf_rnn(logits, spatial, bilateral, *matrices, num_iterations)


@recorded(lacks("DenseCrfLoss"))
def _crf_loss(
    probabilities: Tensor,
    image: Tensor,
    mask: Tensor | None,
    theta_alpha: list[float],
    theta_beta: list[float],
    scale_factor: float,
) -> Tensor:
    masked, guide = torch.ops.torch_gradops.dense_crf_loss_inputs(
        probabilities, image, mask, scale_factor
    )
    scaled_alpha = [theta * scale_factor for theta in theta_alpha]
    lattice = torch.ops.torch_gradops.image_lattice(
        "DenseCrfLoss", masked, guide, True, scaled_alpha, None, theta_beta, None
    )
    return torch.ops.torch_gradops.dense_crf_loss(masked, lattice)


def _scaled(theta: list[float], log_scale: Tensor) -> list[float]:
    return (torch.tensor(theta, device="cpu") * log_scale.cpu().float().exp()).tolist()


def _shown(theta: list[float]) -> str:
    numbers = ", ".join(f"{number:g}" for number in theta)
    return f"({numbers})" if len(theta) > 1 else numbers or "None"


class CrfRnn(nn.Module):
    """CRF-RNN (Zheng et al., 2015): mean-field inference as a layer, from logits to logits.

    It loads a crfasrnn_pytorch state dict as it is. Shapes and thetas are those of `dense_crf`, and
    `theta_beta` may be left out, for 3, only with uint8 images.

    With `learn_thetas`, each theta is multiplied by the exponential of a parameter that starts at
    zero, so it stays positive. `thetas()` gives the current values. The state dict then also holds
    the thetas that those multiply, so it loads into a layer that was made with others.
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
        device: torch.types.Device = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        if num_classes < 2:
            raise ValueError(
                f"CrfRnn: num_classes must be 2 or more, got {num_classes}. For a sigmoid's logit "
                "z, use CrfRnn(2) on torch.cat([torch.zeros_like(z), z], 1)."
            )
        if num_iterations < 0:
            raise ValueError(f"CrfRnn: num_iterations must be 0 or more, got {num_iterations}")
        self.num_classes, self.num_iterations = int(num_classes), int(num_iterations)
        eye = torch.eye(num_classes, device=device, dtype=dtype)
        self.spatial_ker_weights = nn.Parameter(3 * eye)
        self.bilateral_ker_weights = nn.Parameter(5 * eye)
        self.compatibility_matrix = nn.Parameter(eye)
        self.theta_alpha = _numbers("CrfRnn", "theta_alpha", theta_alpha)
        self.theta_beta = _numbers("CrfRnn", "theta_beta", theta_beta)
        self.theta_gamma = _numbers("CrfRnn", "theta_gamma", theta_gamma)
        self.log_alpha_scale, self.log_beta_scale, self.log_gamma_scale = (
            nn.Parameter(eye.new_zeros(max(len(theta), 1))) if learn_thetas else None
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
            name: start if scale is None else _scaled(start, scale)
            for name, (start, scale) in starts.items()
        }

    def forward(self, logits: Tensor, image: Tensor) -> Tensor:
        return _crf_rnn(
            logits,
            image,
            (self.spatial_ker_weights, self.bilateral_ker_weights, self.compatibility_matrix),
            self.num_iterations,
            (self.theta_alpha, self.theta_beta, self.theta_gamma),
            (self.log_alpha_scale, self.log_beta_scale, self.log_gamma_scale),
        )

    def _stored_thetas(self, prefix: str) -> dict[str, str]:
        """Map keys of the state dict to attributes. Buffers would be rounded by `.half()`."""
        learns = self.log_alpha_scale is not None
        return {f"{prefix}initial_{name}": name for name in _THETAS if learns}

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        for key, name in self._stored_thetas(prefix).items():
            destination[key] = torch.tensor(getattr(self, name), dtype=torch.float64, device="cpu")

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *rest: Any) -> None:
        # Stored format 1 lacks these keys, and means the thetas that this layer was made with.
        for key, name in self._stored_thetas(prefix).items():
            if key in state_dict:
                setattr(self, name, _numbers("CrfRnn", name, state_dict.pop(key)))
        super()._load_from_state_dict(state_dict, prefix, *rest)

    def extra_repr(self) -> str:
        scale = self.log_alpha_scale
        given = {name: getattr(self, name) for name in _THETAS}
        thetas = given if scale is None or scale.is_meta else self.thetas()
        shown = "".join(f", {name}={_shown(theta)}" for name, theta in thetas.items())
        learns = "" if scale is None else ", learn_thetas=True"
        return f"{self.num_classes}, num_iterations={self.num_iterations}{shown}{learns}"


class DenseCrfLoss(nn.Module):
    """The dense-CRF loss of Tang et al. (2018), for weakly supervised segmentation.

    It is `-sum(p * bilateral(p)) / N`, with `p` the masked probabilities, and is at least float32.
    `theta_beta` may be left out, for 15, only with uint8 images. With `scale_factor`, the inputs
    are resized first and `theta_alpha` is scaled alike. One channel is a sigmoid's probability.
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
        return _crf_loss(
            probabilities, image, mask, self.theta_alpha, self.theta_beta, self.scale_factor
        )

    def extra_repr(self) -> str:
        thetas = f"theta_alpha={_shown(self.theta_alpha)}, theta_beta={_shown(self.theta_beta)}"
        return f"{thetas}, scale_factor={self.scale_factor:g}"
