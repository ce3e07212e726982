"""Whole CRFs, set-up included, against pydensecrf on the CPU."""

import torch
from torch import Tensor
from tqdm import tqdm

import torch_gradops as tg

from .measure import peak_bytes, wall_times
from .report import markdown, milliseconds
from .scenes import Pydensecrf, guide

# guide, batch, labels, theta_alpha, theta_beta
WORKLOADS = [
    *(
        ("astronaut", 1, labels, *thetas)
        for labels in (21, 2, 150)
        for thetas in ((160, 3), (80, 13))
    ),
    ("astronaut", 16, 21, 80, 13),
    ("volume 128x256x256", 1, 4, 20, 13),
]


def row(
    scene: str, batch: int, labels: int, alpha: float, beta: float, device: torch.device
) -> list[str]:
    image = guide(scene).to(device).repeat_interleave(batch, 0)
    logits = torch.randn(batch, labels, *image.shape[2:], device=device)
    layer = tg.nn.CrfRnn(labels, theta_alpha=alpha, theta_beta=beta).to(device)

    def infer() -> Tensor:
        return tg.dense_crf(logits, image, 10, alpha, beta)

    def train() -> object:
        leaf = logits.detach().requires_grad_()
        return torch.autograd.grad(layer(leaf, image), [leaf, *layer.parameters()], logits)

    tasks = [infer, train]
    if device.type == "cpu" and batch == 1 and image.dim() == 4:
        rival = Pydensecrf(logits, image)
        tasks.append(lambda: rival.model(3, (alpha, beta)).inference(10))
    inference, training, *theirs = (t / batch for t in wall_times(tasks, device, rounds=3))
    return [
        f"{scene}, batch {batch}, {labels} labels, thetas {alpha} and {beta}",
        milliseconds(inference),
        f"{milliseconds(theirs[0])} ({theirs[0] / inference:.1f}x)" if theirs else "",
        milliseconds(training),
        " / ".join(f"{peak_bytes(task, device) / 2**20:.0f}" for task in (infer, train)),
    ]


def extra_tables(device: torch.device) -> list[str]:
    header = ["workload", "`dense_crf`, 10 iterations", "pydensecrf, 10 iterations"]
    header += ["`CrfRnn`, 5 iterations, forward and backward", "peak MiB of the two"]
    rows = [
        row(*workload, device) for workload in tqdm(WORKLOADS, "crf", leave=False, disable=None)
    ]
    return ["Milliseconds per image, float32, set-up included.\n\n" + markdown(header, rows)]
