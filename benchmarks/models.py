"""Whole training steps with and without `accelerate`, on random weights."""

import copy
from functools import partial

import timm
import torch
import torch.nn.functional as F
import transformers
from torch import Tensor, nn
from torchvision.models import segmentation
from tqdm import tqdm

import torch_gradops as tg

from .measure import wall_times
from .report import markdown, milliseconds


class SegFormer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.model = transformers.SegformerForSemanticSegmentation(
            transformers.SegformerConfig(num_labels=150)
        )

    def forward(self, x: Tensor) -> Tensor:
        return F.interpolate(self.model(x).logits, x.shape[2:], mode="bilinear")


# name: the model, then the batch and side on a GPU and on the CPU
MODELS = {
    "DeepLabv3-ResNet50": (
        partial(segmentation.deeplabv3_resnet50, weights_backbone=None, aux_loss=True),
        (16, 512),
        (2, 128),
    ),
    "SegFormer-B0": (SegFormer, (16, 512), (2, 256)),
    "LR-ASPP": (
        partial(segmentation.lraspp_mobilenet_v3_large, weights_backbone=None),
        (32, 512),
        (2, 512),
    ),
    "tf_efficientnet_b0": (partial(timm.create_model, "tf_efficientnet_b0"), (256, 224), (4, 224)),
    "convnext_atto": (partial(timm.create_model, "convnext_atto"), (256, 224), (4, 224)),
}


def step(model: nn.Module, x: Tensor, deterministic: bool = False) -> None:
    torch.use_deterministic_algorithms(deterministic, warn_only=True)
    model.zero_grad()
    with torch.autocast("cuda", torch.bfloat16, enabled=x.is_cuda):
        output = model(x)
    sum(
        part.sum() for part in (output.values() if isinstance(output, dict) else [output])
    ).backward()
    torch.use_deterministic_algorithms(False)


def row(name: str, device: torch.device) -> list[str]:
    make, *inputs = MODELS[name]
    batch, side = inputs[device.type == "cpu"]
    stock, x = make().to(device), torch.randn(batch, 3, side, side, device=device)
    models = (stock, tg.accelerate(copy.deepcopy(stock)))
    cells = [name, f"{batch}x3x{side}x{side}"]
    for deterministic in (False, True) if device.type == "cuda" else (False,):
        before, after = wall_times(
            [partial(step, model, x, deterministic) for model in models], device
        )
        cells += [milliseconds(before), f"{milliseconds(after)} ({before / after:.2f}x)"]
    return cells


def extra_tables(device: torch.device) -> list[str]:
    header = ["model", "input", "stock", "accelerated"]
    header += ["stock, deterministic", "accelerated, deterministic"] * (device.type == "cuda")
    rows = [row(name, device) for name in tqdm(MODELS, "models", leave=False, disable=None)]
    precision = "bfloat16 autocast" if device.type == "cuda" else "float32"
    return [
        f"Milliseconds for forward plus backward of the summed output, {precision}, NCHW.\n\n"
        + markdown(header, rows)
    ]
