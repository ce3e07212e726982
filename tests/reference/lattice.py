"""The permutohedral filter with a dictionary of vertices, and the CRFs built on it."""

import math

import numpy as np
import torch
import torch.nn.functional as F

f32 = np.float32


def scales(d):
    return [
        f32(float(f32((d + 1) * math.sqrt(2 / 3))) / math.sqrt(j * (j + 1)))
        for j in range(1, d + 1)
    ]


def lift(columns, factors):
    """Map d columns to d + 1, in their own precision."""
    tail, lifted = columns[0] * 0, []
    for j in range(len(columns), 0, -1):
        scaled = columns[j - 1] * factors[j - 1]
        lifted.insert(0, tail - j * scaled)
        tail = tail + scaled
    return [tail, *lifted]


def locate(features):
    """Return each point's origin and ranks, decided in float32. `features` is [D, P]."""
    d = len(features)
    lifted = np.stack(lift(list(features.astype(f32)), scales(d)), 1)
    nearest = np.rint(lifted * f32(1 / (d + 1)))
    places = np.argsort(-(lifted - nearest * f32(d + 1)), 1, kind="stable").argsort(1)
    nearest = nearest.astype(np.int64)
    rank = places + nearest.sum(1, keepdims=True)
    wrap = (d + 1) * ((rank < 0).astype(int) - (rank > d))
    return (d + 1) * nearest + wrap, rank + wrap


class Lattice:
    """The lattice of one image's [D, P] features."""

    def __init__(self, features):
        self.d = d = len(features)
        with torch._C._DisableFuncTorch():
            origin, rank = locate(torch.func.debug_unwrap(features).detach().numpy())
        self.numbers = {}
        corners = [origin + k - (d + 1) * (rank > d - k) for k in range(d + 1)]
        self.vertices = torch.tensor(
            [
                [self.numbers.setdefault(tuple(key), len(self.numbers)) for key in keys.tolist()]
                for keys in corners
            ]
        )
        self.neighbors = torch.tensor(
            [
                [[self.step(key, axis, -1), self.step(key, axis, 1)] for key in self.numbers]
                for axis in range(d + 1)
            ]
        )
        lifted = torch.stack(lift(features.unbind(), [float(s) for s in scales(d)]), 1)
        t = ((lifted - torch.tensor(origin)) / (d + 1)).gather(1, torch.tensor(rank.argsort(1)))
        self.weights = torch.stack(
            [t[:, d - k] - t[:, (d + 1 - k) % (d + 1)] + (k == 0) for k in range(d + 1)]
        )

    def step(self, key, axis, sign):
        moved = [value + sign for value in key]
        moved[axis] -= sign * (self.d + 1)
        return self.numbers.get(tuple(moved), -1)

    def plain(self, values, transpose):
        spread = (values[:, None] * self.weights).flatten(1)
        rows = spread.new_zeros(len(values), len(self.numbers)).index_add(
            1, self.vertices.flatten(), spread
        )
        for neighbors in self.neighbors.flip(0) if transpose else self.neighbors:
            rows = rows + F.pad(rows, (0, 1))[:, neighbors].sum(2) / 2
        return (rows[:, self.vertices] * self.weights).sum(1) / (1 + 2.0**-self.d)

    def filter(self, values, normalize="none", transpose=False):
        powers = {"none": (0, 0), "after": (0, 1), "before": (1, 0), "symmetric": (0.5, 0.5)}
        before, after = powers[normalize][:: -1 if transpose else 1]
        density = self.plain(torch.ones_like(values[:1]), False)
        return self.plain(values / density**before, transpose) / density**after


def filter_of(features, normalize="none", transpose=False):
    """Return the function that filters [N, C, *points] values."""
    lattices = [Lattice(one.flatten(1)) for one in features]

    def apply(values):
        if not lattices:
            return values + features.sum()
        pairs = zip(lattices, values, strict=True)
        return torch.stack(
            [lattice.filter(x.flatten(1), normalize, transpose) for lattice, x in pairs]
        ).view(values.shape)

    return apply


def image_features(image, position, color=None):
    def each(theta, count):
        return (theta if torch.is_tensor(theta) else torch.tensor(theta).float().double()).expand(
            count
        )

    sides = image.shape[2:]
    grids = torch.meshgrid(*(torch.arange(n).double() for n in sides), indexing="ij")
    planes = [grid / theta for grid, theta in zip(grids, each(position, len(sides)), strict=True)]
    features = torch.stack(planes[::-1]).expand(len(image), -1, *sides)
    if color is None:
        return features
    return torch.cat(
        [features, (image.movedim(1, -1) / each(color, image.shape[1])).movedim(-1, 1)], 1
    )


def mean_field(logits, image, iterations, alpha, beta, gamma, spatial, bilateral, normalize):
    terms = [
        (spatial, filter_of(image_features(image, gamma), normalize)),
        (bilateral, filter_of(image_features(image, alpha, beta), normalize)),
    ]
    z = logits
    for _ in range(iterations):
        q = z.softmax(1)
        z = logits + sum(torch.einsum("ij,nj...->ni...", mix, blur(q)) for mix, blur in terms)
    return z


def crf_loss(probabilities, image, alpha, beta):
    blurred = filter_of(image_features(image, alpha, beta))(probabilities)
    return -(probabilities * blurred).sum() / max(len(image), 1)
