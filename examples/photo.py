"""Reading and writing the examples' pictures."""

from pathlib import Path

import numpy as np
import skimage
import torch
from PIL import Image, ImageDraw, ImageOps
from torch import Tensor


def open_upright(path: Path) -> Image.Image:
    return ImageOps.exif_transpose(Image.open(path))


def read_photo(path: Path | None) -> Tensor:
    """Return a uint8 [3, H, W] photo; by default NASA's public-domain astronaut portrait."""
    if path is None:
        return torch.from_numpy(skimage.data.astronaut()).permute(2, 0, 1)
    image = open_upright(path)
    if image.mode.startswith("I"):  # Pillow's own conversion clips 16 bits to 8
        image = Image.fromarray((np.array(image) >> 8).astype(np.uint8))
    return torch.from_numpy(np.array(image.convert("RGB"))).permute(2, 0, 1)


def write_panels(panels: dict[str, Tensor], path: Path) -> None:
    """Write [3, H, W] images in 0 to 255 side by side, each under its title."""
    height, width = next(iter(panels.values())).shape[1:]
    gap, heading = 8, 32
    sheet = Image.new("RGB", (len(panels) * (width + gap) - gap, height + heading), "white")
    for index, (title, pixels) in enumerate(panels.items()):
        array = pixels.float().round().clamp(0, 255).byte().permute(1, 2, 0).cpu().numpy()
        left = index * (width + gap)
        sheet.paste(Image.fromarray(array), (left, heading))
        ImageDraw.Draw(sheet).text((left + 4, 6), title, fill="black", font_size=18)
    path.parent.mkdir(parents=True, exist_ok=True)
    sheet.save(path)
