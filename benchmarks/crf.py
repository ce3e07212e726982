"""Whole CRFs, set-up included, against pydensecrf on the CPU."""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

import torch_gradops as tg

from .case import Op
from .measure import SETTINGS, each, peak_bytes, wall_times
from .report import markdown, milliseconds
from .scenes import Pydensecrf, guide

# guide, labels, theta_alpha, theta_beta
WORKLOADS = [
    *(("astronaut", labels, *thetas) for labels in (21, 2, 150) for thetas in ((160, 3), (80, 13))),
    ("volume 128x256x256", 4, 20, 13),
]


def calls(labels: int, alpha: float, beta: float, device: torch.device) -> list[Op]:
    """Return inference and a training step, as functions of the logits and the image."""
    layer = tg.nn.CrfRnn(labels, theta_alpha=alpha, theta_beta=beta).to(device)

    def infer(logits: Tensor, image: Tensor) -> Tensor:
        return tg.dense_crf(logits, image, 10, alpha, beta)

    def train(logits: Tensor, image: Tensor) -> Tensor:
        leaf = logits.detach().requires_grad_()
        return torch.autograd.grad(layer(leaf, image), [leaf, *layer.parameters()], logits)[0]

    return [infer, train]


def row(scene: str, labels: int, alpha: float, beta: float, device: torch.device) -> list[str]:
    image = guide(scene).to(device)
    logits = torch.randn(1, labels, *image.shape[2:], device=device)
    ours = [partial(call, logits, image) for call in calls(labels, alpha, beta, device)]
    rivals = []
    if device.type == "cpu" and image.dim() == 4 and not SETTINGS.quick:
        rival = Pydensecrf(logits, image)
        rivals.append(lambda: rival.model(3, (alpha, beta)).inference(10))
    inference, training, *theirs = wall_times([*ours, *rivals], device, rounds=5)
    return [
        f"{scene}, {labels} labels, thetas {alpha} and {beta}",
        milliseconds(inference),
        f"{milliseconds(theirs[0])} ({theirs[0] / inference:.1f}x)" if theirs else "",
        milliseconds(training),
        " / ".join(f"{peak_bytes(task, device) / 2**20:.0f}" for task in ours),
    ]


def batch_rows(device: torch.device, batch: int = 16) -> Iterator[list[str]]:
    images = guide("astronaut").to(device).repeat_interleave(batch, 0)
    logits = torch.randn(batch, 21, *images.shape[2:], device=device)

    def one_by_one(call: Op) -> list[Tensor]:
        return list(map(call, logits.split(1), images.split(1)))

    for name, call in zip(("`dense_crf`", "`CrfRnn`"), calls(21, 80, 13, device), strict=True):
        times = wall_times([partial(call, logits, images), partial(one_by_one, call)], device, 3)
        yield [name, *(milliseconds(time / batch) for time in times)]


def extra_tables(device: torch.device) -> list[str]:
    header = ["workload", "`dense_crf`, 10 iterations", "pydensecrf, 10 iterations"]
    header += ["`CrfRnn`, 5 iterations, forward and backward", "peak MiB of the two"]
    rows = [row(*workload, device) for workload in each(WORKLOADS, "crf")]
    singles = "Milliseconds per image, float32, set-up included.\n\n" + markdown(header, rows)
    if SETTINGS.quick:
        return [singles]
    return [
        singles,
        "The same calls on 16 images, with 21 labels and thetas 80 and 13.\n\n"
        + markdown(["", "as one batch", "one by one"], batch_rows(device)),
    ]
