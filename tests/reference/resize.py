"""Resizing as two dense matrices."""

import math

import numpy as np
import torch

f32 = np.float32


def axis_matrix(method, n, m, align_corners=False, half_pixel_centers=False):
    """Return the [m, n] weights, from TensorFlow's float32 coordinates."""
    scale = f32(n - 1) / f32(m - 1) if align_corners and n > 1 and m > 1 else f32(n) / f32(m)
    matrix = np.zeros((m, n))
    for i in range(m):
        product = (i + 0.5 * half_pixel_centers) * float(scale)
        if method == "nearest":
            matrix[i, min(math.floor(float(f32(product)) + 0.5 * align_corners), n - 1)] = 1
        else:
            at = float(f32(product - 0.5 * half_pixel_centers))
            fraction = at - math.floor(at)
            matrix[i, max(math.floor(at), 0)] += 1 - fraction
            matrix[i, min(math.ceil(at), n - 1)] += fraction
    return torch.from_numpy(matrix)


def lanczos3_matrix(n, m):
    """Return TensorFlow's antialiased weights."""
    scale = f32(1) / (f32(m) / f32(n))
    centres = (np.arange(m, dtype=f32) + f32(0.5)) * scale
    x = ((np.arange(n, dtype=f32) + f32(0.5) - centres[:, None]) * (1 / max(scale, f32(1)))).astype(
        float
    )
    weights = np.sinc(x) * np.sinc(x / 3) * (abs(x) < 3)
    return torch.from_numpy(weights / weights.sum(1, keepdims=True))


def lanczos3(images, size):
    return (
        lanczos3_matrix(images.shape[2], size[0])
        @ images
        @ lanczos3_matrix(images.shape[3], size[1]).T
    )


def _apply(rows, columns, images, data_format):
    if data_format == "NHWC":
        return _apply(rows, columns, images.movedim(3, 1), "NCHW").movedim(1, 3)
    return rows @ images @ columns.T


def _sides(images, data_format):
    return images.shape[1:3] if data_format == "NHWC" else images.shape[2:]


def resize(method, images, size, data_format="NCHW", **flags):
    sides = zip(_sides(images, data_format), size, strict=True)
    return _apply(*(axis_matrix(method, n, m, **flags) for n, m in sides), images, data_format)


def resize_grad(method, grad, input_size, data_format="NCHW", **flags):
    sides = zip(input_size, _sides(grad, data_format), strict=True)
    return _apply(*(axis_matrix(method, n, m, **flags).T for n, m in sides), grad, data_format)
