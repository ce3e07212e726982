import torch
import torch.nn.functional as F
from torch import nn

import torch_gradops as tg

from ..reference.lattice import crf_loss, mean_field
from .lattice import bytes_like
from .sample import BadCall, Sample


class DenseCrf(nn.Module):
    def forward(self, logits, image, spatial_weight, bilateral_weight):
        return tg.dense_crf(
            logits, image, 2, 6.0, 0.6, (2.0, 1.5), spatial_weight, bilateral_weight
        )


def dense_crf(logits, image, spatial, bilateral):
    return mean_field(
        logits, image, 2, 6, 0.6, (2, 1.5), spatial.diag(), bilateral, "symmetric"
    ).softmax(1)


def crf_rnn_sample():
    layer = tg.nn.CrfRnn(3, 2, theta_alpha=9, theta_beta=80).requires_grad_(False)
    matrices = torch.randn(3, 3, 3, generator=torch.Generator().manual_seed(0)).double()
    for parameter, matrix in zip(layer.parameters(), matrices, strict=True):
        parameter.copy_(matrix)
    mixes = matrices[2] @ matrices[0], matrices[2] @ matrices[1]
    return Sample(
        "CrfRnn",
        layer,
        lambda logits, image: mean_field(logits, image, 2, 9, 80, 3, *mixes, "after"),
        lambda n, h, w: [torch.randn(n, 3, h, w), bytes_like(n, h, w)],
        image_axes=((2, 3), (2, 3)),
        needs=((0,),),
        builds_lattice=True,
    )


def halved_loss(probabilities, image, mask):
    image, mask = (F.interpolate(x, scale_factor=0.5) for x in (image, mask))
    return crf_loss(
        mask * F.interpolate(probabilities, scale_factor=0.5, mode="bilinear"), image, 4, 100
    )


SAMPLES = [
    Sample(
        "dense_crf",
        DenseCrf(),
        dense_crf,
        lambda n, h, w: [
            torch.randn(n, 3, h, w),
            torch.rand(n, 1, h, w),
            torch.rand(3),
            torch.randn(3, 3),
        ],
        image_axes=((2, 3), (2, 3), None, None),
        # Higher orders start again from the logits and the weights. The image is never needed.
        needs=((0, 2, 3),) * 4,
        builds_lattice=True,
    ),
    crf_rnn_sample(),
    Sample(
        "DenseCrfLoss",
        tg.nn.DenseCrfLoss(theta_alpha=8, theta_beta=100, scale_factor=0.5),
        halved_loss,
        lambda n, h, w: [
            0.1 + 0.8 * torch.rand(n, 3, h, w),
            bytes_like(n, h, w),
            torch.rand(n, 1, h, w),
        ],
        image_axes=((2, 3),) * 3,
        needs=((), (), ()),
        builds_lattice=True,
        is_loss=True,
    ),
]


def bad_calls():
    ops = {
        "dense_crf": tg.dense_crf,
        "CrfRnn": lambda x, image: tg.nn.CrfRnn(3).to(x.device)(x, image),
        "DenseCrfLoss": tg.nn.DenseCrfLoss(),
    }

    def bad(name, label, words, op=None, x=(2, 3, 4, 5), image=(2, 3, 4, 5), dtype=torch.uint8):
        error = TypeError if "Complex" in words else ValueError

        def call(device):
            return (op or ops[name])(
                torch.ones(x, device=device), torch.ones(image, dtype=dtype, device=device)
            )

        return BadCall(f"{name}-{label}", call, error, (name, *words))

    for name, default in zip(ops, (13, 3, 15), strict=True):
        advice = (f"theta_beta={default} for values from 0 to 255", f"{default}/255 for 0 to 1")
        yield bad(name, "floating image", advice, dtype=torch.float32)
        for shape in ([2, 3, 4, 6], [1, 3, 4, 5], [2, 4, 5, 3], [4, 5, 3]):
            yield bad(name, str(shape), ("image", "[2, channels, 4, 5]", str(shape)), image=shape)
    yield bad(
        "dense_crf",
        "iterations",
        ("num_iterations", "0 or more", "-1"),
        lambda *xs: tg.dense_crf(*xs, -1),
    )
    yield bad(
        "dense_crf",
        "weight",
        ("spatial_weight", "[3] or [3, 3]", "[2]"),
        lambda *xs: tg.dense_crf(*xs, spatial_weight=[1, 2]),
    )
    yield bad("dense_crf", "labels", ("logits", "1 to 4096 labels", "4097"), x=(2, 4097, 4, 5))
    yield bad(
        "CrfRnn", "labels", ("logits", "num_classes", "[3, 3]", "[2, 4, 4, 5]"), x=(2, 4, 4, 5)
    )
    yield bad(
        "CrfRnn",
        "theta",
        ("theta_gamma", "positive", "-1"),
        lambda *_: tg.nn.CrfRnn(3, theta_gamma=-1),
    )
    yield bad(
        "CrfRnn", "one class", ("num_classes", "got 1", "CrfRnn(2)"), lambda *_: tg.nn.CrfRnn(1)
    )
    loss = tg.nn.DenseCrfLoss(theta_beta=15)
    yield bad(
        "DenseCrfLoss",
        "swapped",
        ("probabilities", "0 to 1", "255"),
        lambda p, image: loss(255 * image, p),
    )
    yield bad(
        "DenseCrfLoss",
        "mask",
        ("mask", "[2, 1, 4, 5]", "[2, 3, 4, 5]"),
        lambda p, image: loss(p, image, p),
    )

    for name, argument, op in [
        ("DenseCrfLoss", "mask", lambda p, image: loss(p, image, 1j * p[:, 0])),
        (
            "dense_crf",
            "theta_gamma",
            lambda x, image: tg.dense_crf(x, image, theta_gamma=1j * x.sum()),
        ),
        ("CrfRnn", "parameter", lambda *xs: tg.nn.CrfRnn(3).to(xs[0].device, torch.cfloat)(*xs)),
    ]:
        yield bad(name, f"complex {argument}", (argument, "float32", "Complex"), op)

    def labels(label, words, *arguments, fill=1, error=ValueError):
        def call(device):
            return tg.logits_from_labels(torch.full((4, 5), fill, device=device), *arguments)

        return BadCall(f"logits_from_labels-{label}", call, error, ("logits_from_labels", *words))

    yield labels("range", ("labels", "0 to num_classes - 1 = 2", "255"), 3, 0.7, fill=255)
    yield labels("floats", ("labels", "integers", "float"), 3, 0.7, fill=1.0, error=TypeError)
    yield labels("confidence", ("confidence", "at most 1", "70"), 3, 70)
    yield labels("classes", ("num_classes", "from 2", "1"), 1, 0.7)


BAD_CALLS = list(bad_calls())
