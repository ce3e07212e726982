"""Train a small network to enlarge a photo four times, through our resize kernels."""

import argparse
import math
import statistics
import time
import warnings
from pathlib import Path

import torch
import torch.nn.functional as F
from photo import read_photo, write_panels
from torch import Tensor, nn

# These are `torch.jit.script` and `torch.jit.load`, which PyTorch 2.16 keeps only here.
from torch.jit._script import script
from torch.jit._serialization import load
from tqdm import tqdm

import torch_gradops as tg

FACTOR = 4
CROP = 24  # the side of a training crop, before enlarging
LONGEST_SIDE = 1024


class Upsampler(nn.Module):
    """Computes features at low resolution, enlarges them, and reads out the missing detail."""

    def __init__(self, stock: bool = False, width: int = 32) -> None:
        super().__init__()
        self.stock, self.factor = stock, FACTOR
        self.features = nn.Sequential(
            nn.Conv2d(3, width, 3, padding=1, padding_mode="replicate"),
            nn.ReLU(),
            nn.Conv2d(width, width, 3, padding=1, padding_mode="replicate"),
            nn.ReLU(),
            nn.Conv2d(width, width, 3, padding=1, padding_mode="replicate"),
        )
        self.read_out = nn.Parameter(torch.zeros(3, width))

    def enlarge(self, x: Tensor) -> Tensor:
        size = [self.factor * x.shape[2], self.factor * x.shape[3]]
        if self.stock:
            return F.interpolate(x, size, mode="bilinear")
        return tg.resize_bilinear(x, size, half_pixel_centers=True)

    def forward(self, small: Tensor) -> Tensor:
        features = self.enlarge(self.features(4 * small - 2)).relu_()
        smooth = self.enlarge(small)
        weights = self.read_out.expand(small.shape[0], -1, -1)
        return smooth + torch.bmm(weights, features.flatten(2)).view_as(smooth)


def random_crops(photo: Tensor, count: int = 4) -> Tensor:
    side = min(CROP, min(photo.shape[2:]) // FACTOR) * FACTOR
    tops, lefts = (torch.randint(n - side + 1, (count,)).tolist() for n in photo.shape[2:])
    corners = zip(tops, lefts, strict=True)
    return torch.cat([photo[..., y : y + side, x : x + side] for y, x in corners])


def step(model: Upsampler, optimizer: torch.optim.Optimizer, crops: Tensor) -> float:
    loss = F.mse_loss(model(F.avg_pool2d(crops, FACTOR)), crops)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.item()


def train(model: Upsampler, photo: Tensor, seconds: float) -> None:
    optimizer = torch.optim.Adam(model.parameters())
    start = time.perf_counter()
    with tqdm(total=100, desc="training", bar_format="{l_bar}{bar}| {elapsed}{postfix}") as bar:
        while (done := (time.perf_counter() - start) / seconds) < 1:
            optimizer.param_groups[0]["lr"] = 4e-3 * (1 - done)
            bar.set_postfix(loss=step(model, optimizer, random_crops(photo)), refresh=False)
            bar.update(round(100 * done) - bar.n)


def step_milliseconds(photo: Tensor) -> list[float]:
    """Time a step with our resize and with PyTorch's, in turns."""
    models = [Upsampler(stock).to(photo.device) for stock in (False, True)]
    optimizers = [torch.optim.Adam(model.parameters()) for model in models]
    crops, times = random_crops(photo), [[], []]
    for _ in range(50):
        for model, optimizer, samples in zip(models, optimizers, times, strict=True):
            start = time.perf_counter()
            step(model, optimizer, crops)
            samples.append(1e3 * (time.perf_counter() - start))
    return [statistics.median(samples) for samples in times]


def psnr(image: Tensor, truth: Tensor) -> float:
    return -10 * math.log10(max(F.mse_loss(image.clamp(0, 1), truth).item(), 1e-10))


def prepare(path: Path | None, device: str) -> Tensor:
    photo = read_photo(path)[None].to(device) / 255
    if min(photo.shape[2:]) < FACTOR:
        raise SystemExit(f"{path} must be at least {FACTOR} pixels each way")
    photo = F.avg_pool2d(photo, math.ceil(max(photo.shape[2:]) / LONGEST_SIDE))
    height, width = (side // FACTOR * FACTOR for side in photo.shape[2:])
    return photo[..., :height, :width].contiguous()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", nargs="?", type=Path)
    parser.add_argument("--seconds", type=float, default=25, help="how long to train")
    parser.add_argument("--out", type=Path, default=Path("build/demo"))
    options = parser.parse_args()
    warnings.filterwarnings("ignore", message=".*torch.jit")
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() and tg.build_info().cuda_version else "cpu"
    photo = prepare(options.photo, device)
    model = Upsampler().to(device)
    train(model, photo, options.seconds)

    model.requires_grad_(False)
    small = F.avg_pool2d(photo, FACTOR)
    before, after = model.enlarge(small), model(small)
    panels = {
        f"before: bilinear, {psnr(before, photo):.1f} dB": before,
        f"after training on this photo: {psnr(after, photo):.1f} dB": after,
        "original": photo,
    }
    write_panels({name: 255 * x[0] for name, x in panels.items()}, options.out / "upsampler.png")
    print(*list(panels)[:2], f"wrote {options.out / 'upsampler.png'}", sep="\n")

    patch = small[..., :4, :5].double().requires_grad_()
    print("gradcheck passed:", torch.autograd.gradcheck(model.enlarge, patch))

    script(model).save(str(options.out / "upsampler.pt"))
    reloaded = load(options.out / "upsampler.pt")
    torch.testing.assert_close(reloaded(small), after)
    print(f"saved {options.out / 'upsampler.pt'}; reloaded, it gives the same picture")

    ours, stock = step_milliseconds(photo)
    print(f"training step on {device}: {ours:.2f} ms, against {stock:.2f} ms with F.interpolate")


if __name__ == "__main__":
    main()
