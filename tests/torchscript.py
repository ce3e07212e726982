"""TorchScript's entry points. PyTorch 2.16 no longer lists them under `torch.jit`."""

from torch.jit._script import script
from torch.jit._serialization import load, save
from torch.jit._trace import trace

__all__ = ["load", "save", "script", "trace"]
