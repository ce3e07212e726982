"""TensorFlow's 2-D pooling."""

import torch
from torch import Tensor

from .._recording import recorded
from .._sizes import Ints, as_ints
from . import onnx


@recorded(onnx.max_pool2d)
def max_pool2d(
    input: Tensor, ksize: Ints, strides: Ints, padding: str, data_format: str = "NCHW"
) -> Tensor:
    """Take the largest value under each window, as `tf.nn.max_pool2d` does. Padding never wins.

    Args:
        input: A 4-D batch of floating images.
        ksize: The window: one number, (height, width), or four in the order of `data_format`.
        strides: The distance between windows, in the same forms.
        padding: "SAME" or "VALID" in any letter case, as for `conv2d`.
        data_format: The order of the axes, "NCHW" or "NHWC". The memory format is kept.
    """
    return torch.ops.torch_gradops.max_pool2d(
        input, as_ints(ksize), as_ints(strides), padding, data_format
    )


@recorded(onnx.avg_pool2d)
def avg_pool2d(
    input: Tensor, ksize: Ints, strides: Ints, padding: str, data_format: str = "NCHW"
) -> Tensor:
    """Average each window, as `tf.nn.avg_pool2d` does. Padding is never counted.

    The arguments are those of `max_pool2d`.
    """
    return torch.ops.torch_gradops.avg_pool2d(
        input, as_ints(ksize), as_ints(strides), padding, data_format
    )
