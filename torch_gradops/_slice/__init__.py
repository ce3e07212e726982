"""StridedSlice."""

from . import rules as rules
from .functions import sliced, strided_slice, strided_slice_grad

__all__ = ["sliced", "strided_slice", "strided_slice_grad"]
