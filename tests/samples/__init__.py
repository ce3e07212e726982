"""Every family's samples for the contract test."""

from . import resize

_FAMILIES = (resize,)
SAMPLES = [sample for family in _FAMILIES for sample in family.SAMPLES]
BAD_CALLS = [call for family in _FAMILIES for call in family.BAD_CALLS]
