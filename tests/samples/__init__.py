"""Every family's samples for the contract test."""

import importlib
import pkgutil

_FAMILIES = [
    importlib.import_module(f"{__name__}.{module.name}")
    for module in pkgutil.iter_modules(__path__)
    if module.name != "sample"
]
SAMPLES = [sample for family in _FAMILIES for sample in family.SAMPLES]
BAD_CALLS = [call for family in _FAMILIES for call in family.BAD_CALLS]
