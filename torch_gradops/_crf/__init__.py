"""Fully connected CRFs."""

from . import rules as rules
from .functions import dense_crf, logits_from_labels

__all__ = ["dense_crf", "logits_from_labels"]
