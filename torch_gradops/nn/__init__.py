"""Layers."""

from ._crf import CrfRnn, DenseCrfLoss

__all__ = ["CrfRnn", "DenseCrfLoss"]
