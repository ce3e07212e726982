"""What an op supplies to join the contract test."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import nn


@dataclass
class Sample:
    name: str
    # Calls the op on tensors alone. It must be scriptable, and follow its inputs' sizes.
    module: nn.Module
    # The same function, on float64 CPU tensors.
    reference: Callable
    # (batch, height, width) -> CPU inputs. The floating ones are differentiated.
    make: Callable
    # For each input, the axes that hold its height and width; None where they do not vary.
    image_axes: tuple = ((2, 3),)
    # For each input, the inputs that its gradient needs. Just those may be saved.
    needs: tuple = ((),)
    # Whether the op only moves elements, and so takes any type.
    moves: bool = False
    # Whether autocast lowers the op's precision, as it does F.conv2d's.
    autocasts: bool = False
    # Whether the work goes to oneDNN or cuDNN, whose bits may depend on the thread count.
    vendor: bool = False
    # Building a lattice synchronises with the host, and backward keeps the lattice.
    builds_lattice: bool = False
    # A loss is one number, of at least float32.
    is_loss: bool = False


@dataclass
class BadCall:
    name: str
    call: Callable  # takes the device
    error: type
    # What the message must hold, in order: the op, the argument, the rule and what was received.
    words: tuple
