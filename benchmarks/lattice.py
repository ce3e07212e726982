"""Building and applying a lattice, against pydensecrf's on the CPU."""

import torch
from torch import Tensor

import torch_gradops as tg

from .measure import SETTINGS, each, peak_bytes, wall_times
from .report import markdown, milliseconds
from .scenes import Pydensecrf, guide

# name: guide, position theta, colour theta, channels
WORKLOADS = {
    "crfrnn": ("astronaut", 160, 3, 21),
    "densecrf": ("astronaut", 80, 13, 21),
    "spatial": ("astronaut", 3, None, 21),
    "denoise_2mp": ("retina", 16, 20, 3),
    "labels_2mp": ("retina", 80, 13, 21),
    "flat image": ("flat", 1000, 13, 21),
    "pure noise": ("noise", 80, 3, 21),
    "densecrf, 10 times the pixels": ("astronaut x10", 80, 13, 21),
    "128x128x128 volume": ("volume 128x128x128", 8, 13, 4),
}


def features_of(image: Tensor, position: float, color: float | None) -> Tensor:
    axes = (torch.arange(side, device=image.device) for side in image.shape[2:])
    grid = torch.stack(torch.meshgrid(*axes, indexing="ij")[::-1])[None] / position
    return torch.cat([grid, image / color], 1) if color else grid


def rival_seconds(values: Tensor, image: Tensor, position: float, color: float | None) -> float:
    """Time its build and one application, as one step of inference less a step without a filter."""
    rival, cpu = Pydensecrf(values, image), torch.device("cpu")
    term = (None, (position, color)) if color else (position, None)
    tasks = [lambda: rival.model(*term).inference(1), lambda: rival.model(None, None).inference(1)]
    filtered, bare = wall_times(tasks, cpu, rounds=3)
    return filtered - bare


def row(name: str, device: torch.device) -> list[str]:
    scene, position, color, channels = WORKLOADS[name]
    image = guide(scene).to(device)
    values = torch.rand(1, channels, *image.shape[2:], device=device)
    features = features_of(image, position, color).requires_grad_()
    lattice = tg.build_lattice(features)
    fixed, filtered = (
        lattice._replace(weights=lattice.weights.detach()),
        tg.lattice_filter(values, lattice),
    )

    def whole() -> Tensor:
        return tg.high_dim_filter(values, image, color is not None, position, color or 1, position)

    tasks = [
        lambda: tg.build_lattice(features.detach()),
        lambda: tg.lattice_filter(values, fixed),
        lambda: torch.autograd.grad(filtered, features, values, retain_graph=True),
        whole,
    ]
    build, apply, gradient, both = wall_times(tasks, device)
    has_rival = device.type == "cpu" and image.dim() == 4 and not SETTINGS.quick
    rival = rival_seconds(values, image, position, color) if has_rival else None
    return [
        name,
        f"{lattice.neighbors.shape[1]:,}",
        *map(milliseconds, (build, apply)),
        f"{gradient / apply:.1f}",
        milliseconds(both),
        f"{peak_bytes(whole, device) / 2**20:.0f}",
        f"{milliseconds(rival)} ({rival / both:.1f}x)" if rival else "",
    ]


def extra_tables(device: torch.device) -> list[str]:
    header = ["workload", "vertices", "`build_lattice`", "`lattice_filter`"]
    header += ["features' gradient, in applications", "`high_dim_filter`", "its peak MiB"]
    rows = [row(name, device) for name in each(WORKLOADS, "lattice")]
    return ["Milliseconds, float32, NCHW.\n\n" + markdown([*header, "pydensecrf"], rows)]
