"""The permutohedral lattice."""

from . import rules as rules
from .functions import Lattice, bilateral_filter, build_lattice, high_dim_filter, lattice_filter

__all__ = ["Lattice", "bilateral_filter", "build_lattice", "high_dim_filter", "lattice_filter"]
