"""Refining masks with a fully connected CRF."""

from typing import Any

import torch
from torch import Tensor

from .._lattice.functions import image_lattice
from .._lattice.thetas import Theta
from .._onnx import lacks
from .._recording import recorded

LabelWeight = float | int | Tensor


@torch.jit.unused
def _from_sequence(weight: Any, logits: Tensor) -> Tensor:
    """Convert an array, or nested lists whose tensors keep their gradients."""
    if isinstance(weight, list | tuple) and not all(isinstance(x, int | float) for x in weight):
        return torch.stack([_from_sequence(item, logits) for item in weight])
    if isinstance(weight, Tensor):
        return weight.to(logits.device, torch.float64)
    return torch.tensor(weight, dtype=torch.float64, device=logits.device)


def _as_tensor(weight: LabelWeight, logits: Tensor) -> Tensor:
    if isinstance(weight, Tensor):
        return weight
    if isinstance(weight, (int, float)):
        return logits.new_full((), weight, dtype=torch.float64)
    return _from_sequence(weight, logits)


@recorded(lacks("dense_crf"))
def dense_crf(
    logits: Tensor,
    image: Tensor,
    num_iterations: int = 5,
    theta_alpha: Theta = 80.0,
    theta_beta: Theta | None = None,
    theta_gamma: Theta = 3.0,
    spatial_weight: LabelWeight = 3.0,
    bilateral_weight: LabelWeight = 10.0,
) -> Tensor:
    """Refine logits as pydensecrf does, and return probabilities.

    Args:
        logits: [C, H, W], [N, C, H, W] or [N, C, D, H, W]. Minus infinity rules a label out.
            One channel is a sigmoid's logit, and gives the probability of the foreground.
        image: Of the same size, with any channels.
        num_iterations: Mean-field steps.
        theta_alpha: How far alike pixels attract, in pixels: a number, or one per axis.
        theta_beta: How alike they must be, in the image's own units: a number, or one per channel.
            It may be left out, for 13, only with a uint8 image.
        theta_gamma: How far any pixels attract, in pixels.
        spatial_weight: The strength of that smoothing: a number, [C], or [C, C] where entry
            (i, j) is the pull of label j toward label i. Positive attracts.
        bilateral_weight: Likewise, for alike pixels.
    """
    return torch.ops.torch_gradops.dense_crf(
        logits,
        image_lattice("dense_crf", logits, image, False, theta_gamma, None),
        image_lattice("dense_crf", logits, image, True, theta_alpha, theta_beta),
        _as_tensor(spatial_weight, logits),
        _as_tensor(bilateral_weight, logits),
        num_iterations,
    )


@recorded(lacks("logits_from_labels"))
def logits_from_labels(
    labels: Tensor, num_classes: int, confidence: float, ignore_index: int | None = None
) -> Tensor:
    """Turn a hard mask or scribbles into float32 log-probabilities for `dense_crf`.

    Args:
        labels: Integers or bool: [H, W], [N, H, W] or [N, D, H, W].
        num_classes: The number of labels.
        confidence: The probability of each pixel's label. The others share the rest evenly.
        ignore_index: Marks unlabelled pixels, which favour no label.
    """
    return torch.ops.torch_gradops.logits_from_labels(labels, num_classes, confidence, ignore_index)
