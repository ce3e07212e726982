"""Refine a coarse mask, or grow scribbles, along the edges of a photo.

With no files, it cleans up a noisy mask of a public-domain NASA portrait.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import skimage
import torch
from photo import open_upright, read_photo, write_panels
from PIL import Image
from torch import Tensor

import torch_gradops as tg

MOST_LABELS = 256
COLORS = torch.tensor(
    [[20, 20, 60], [0, 220, 120], [255, 220, 0], [255, 0, 200], [0, 160, 255], [255, 255, 255]]
)


def read_mask(path: Path, scribbles: bool) -> tuple[Tensor, np.ndarray]:
    """Return labels, and the pixel value that each stands for. Blank scribble pixels get -1."""
    image = open_upright(path)
    pixels = np.array(image if image.mode in ("L", "I", "I;16") else image.convert("RGBA"))
    if pixels.ndim == 3:
        pixels[pixels[..., 3] == 0] = 0
    rows = pixels.reshape(image.height * image.width, -1)
    values, labels, counts = np.unique(rows, axis=0, return_inverse=True, return_counts=True)
    if len(values) > MOST_LABELS:
        raise SystemExit(
            f"{path} has {len(values)} colours. A mask has one per label: save it as PNG."
        )
    if scribbles:
        blank = counts.argmax()
        values, labels = (
            np.delete(values, blank, 0),
            np.where(labels == blank, -1, labels - (labels > blank)),
        )
    if len(values) < 2:
        raise SystemExit(f"{path} must mark at least two labels, got {len(values)}")
    return torch.from_numpy(labels).view(image.height, image.width), values


def coarse_mask() -> Tensor:
    """Sketch the portrait's suit and head on a coarse grid, and mislabel some cells."""
    suit = [
        (220, 95),
        (245, 165),
        (265, 235),
        (245, 285),
        (290, 335),
        (350, 360),
        (420, 285),
        (511, 290),
        (511, 20),
        (400, 5),
        (280, 25),
    ]
    labels = torch.from_numpy(skimage.draw.polygon2mask((512, 512), suit)).long()
    labels[skimage.draw.ellipse(105, 222, 88, 70)] = 2
    cells = labels[8::16, 8::16]
    cells = torch.where(torch.rand(cells.shape) < 0.12, torch.randint(3, cells.shape), cells)
    return tg.resize_nearest_neighbor(cells[None, None], (512, 512))[0, 0]


def refine(photo: Tensor, labels: Tensor, count: int, options: argparse.Namespace) -> Tensor:
    logits = tg.logits_from_labels(labels, count, options.confidence, ignore_index=-1)
    reach = options.theta_alpha or max(photo.shape[1:]) / 8
    return (
        tg.dense_crf(logits, photo, options.iterations, reach, options.theta_beta).argmax(0).cpu()
    )


def overlay(photo: Tensor, labels: Tensor) -> Tensor:
    tinted = 0.45 * photo + 0.55 * COLORS[labels % len(COLORS)].permute(2, 0, 1)
    return tinted.where(labels >= 0, photo)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", nargs="?", type=Path)
    parser.add_argument("mask", nargs="?", type=Path, help="an image with one colour per label")
    parser.add_argument(
        "--scribbles", action="store_true", help="the commonest colour is unlabelled"
    )
    parser.add_argument("--confidence", type=float, default=0.8, help="in the mask's labels")
    parser.add_argument("--iterations", type=int, default=10)
    parser.add_argument(
        "--theta-alpha", type=float, help="in pixels; an eighth of the photo by default"
    )
    parser.add_argument("--theta-beta", type=float, default=13, help="in levels from 0 to 255")
    parser.add_argument("--out", type=Path, default=Path("build/demo"))
    options = parser.parse_args()
    if options.photo and not options.mask:
        parser.error("a photo needs a mask")
    torch.manual_seed(0)
    photo = read_photo(options.photo)
    labels, values = (
        read_mask(options.mask, options.scribbles)
        if options.mask
        else (coarse_mask(), np.uint8([[0], [128], [255]]))
    )
    if labels.shape != photo.shape[1:]:
        (height, width), (photo_height, photo_width) = labels.shape, photo.shape[1:]
        if abs(height * photo_width / (width * photo_height) - 1) > 0.05:
            raise SystemExit(
                f"a {width}x{height} mask does not fit a {photo_width}x{photo_height} photo"
            )
        labels = tg.resize(labels[None, None], photo.shape[1:], "nearest")[0, 0]

    device = "cuda" if torch.cuda.is_available() and tg.build_info().cuda_version else "cpu"
    inputs = photo.to(device), labels.to(device), len(values), options
    refine(
        inputs[0][:, :256, :256], inputs[1][:256, :256], *inputs[2:]
    )  # starts threads and loads kernels
    start = time.perf_counter()
    refined = refine(*inputs)
    title = f"refined in {1e3 * (time.perf_counter() - start):.0f} ms on the {device.upper()}"

    panels = {"photo": photo, "mask": overlay(photo, labels), title: overlay(photo, refined)}
    write_panels(panels, options.out / "crf.png")
    pixels = values[refined.numpy()]
    Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(
        options.out / "refined_mask.png"
    )
    print(f"{title}; wrote {options.out / 'crf.png'} and {options.out / 'refined_mask.png'}")


if __name__ == "__main__":
    main()
