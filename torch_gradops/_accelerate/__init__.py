"""The switch. Files of stored format 1 name `_rebuild` here."""

from .switch import CallCounts, _rebuild, accelerate, accelerated_calls

__all__ = ["CallCounts", "_rebuild", "accelerate", "accelerated_calls"]
