"""Slicing as NumPy's indexing of an array of positions."""

import math

import numpy as np
import torch


def positions(shape, index):
    return torch.from_numpy(np.array(np.arange(math.prod(shape)).reshape(shape)[index]))


def take(x, index):
    return x.flatten()[positions(x.shape, index).to(x.device)]


def put(shape, index, dy):
    return (
        dy.new_zeros(math.prod(shape))
        .index_add(0, positions(shape, index).flatten(), dy.flatten())
        .view(shape)
    )
