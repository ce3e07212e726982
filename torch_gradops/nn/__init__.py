"""Layers."""

from ._conv import Conv2d, ConvTranspose2d
from ._crf import CrfRnn, DenseCrfLoss
from ._resize import Resize

__all__ = ["Conv2d", "ConvTranspose2d", "CrfRnn", "DenseCrfLoss", "Resize"]
