"""Everything that we need of PyTorch and that has no public name. Check it at each new release."""

from collections.abc import Callable
from typing import Any

from torch._guards import detect_fake_mode
from torch._subclasses import FakeTensor
from torch.fx._symbolic_trace import is_fx_symbolic_tracing
from torch.utils._pytree import tree_leaves

__all__ = [
    "FakeTensor",
    "constant_in_dynamo",
    "detect_fake_mode",
    "inductor",
    "is_fx_symbolic_tracing",
    "tree_leaves",
]


def constant_in_dynamo(function: Callable[[], bool]) -> Callable[[], bool]:
    """Do what `torch.compiler.assume_constant_result` does, less its import of Dynamo."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def inductor() -> tuple[Any, Any]:
    """Return Inductor's settings and its module for custom passes, which take seconds to import."""
    from torch._inductor import config, custom_graph_pass

    return config, custom_graph_pass
