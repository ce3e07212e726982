"""Real networks with random weights, which were written without this package in mind."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import timm
import torch
import torch.nn.functional as F
import transformers
from torch import Tensor, nn
from torchvision import models
from torchvision.models import segmentation


class SegFormer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.model = transformers.SegformerForSemanticSegmentation(
            transformers.SegformerConfig(num_labels=150)
        )

    def forward(self, x: Tensor) -> Tensor:
        return F.interpolate(self.model(x).logits, x.shape[2:], mode="bilinear")


def upernet() -> nn.Module:
    stages = [f"stage{i}" for i in range(1, 5)]
    backbone = transformers.ConvNextConfig(
        hidden_sizes=[40, 80, 160, 320], depths=[2, 2, 6, 2], out_features=stages
    )
    config = transformers.UperNetConfig(
        backbone_config=backbone, hidden_size=64, num_labels=21, use_auxiliary_head=False
    )
    return transformers.UperNetForSemanticSegmentation(config)


class UNet(nn.Module):
    """Ronneberger's network as it is mostly built: padded, normalised, and enlarged bilinearly."""

    def __init__(self, widths: tuple[int, ...] = (32, 64, 128, 256), classes: int = 2) -> None:
        super().__init__()

        def block(inputs: int, outputs: int) -> nn.Module:
            layers: list[nn.Module] = []
            for width in (inputs, outputs):
                convolution = nn.Conv2d(width, outputs, 3, padding=1, bias=False)
                layers += [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
            return nn.Sequential(*layers)

        self.down = nn.ModuleList(map(block, (3, *widths), widths))
        pairs = zip(widths[:0:-1], widths[-2::-1], strict=True)
        self.up = nn.ModuleList(block(below + beside, beside) for below, beside in pairs)
        self.head = nn.Conv2d(widths[0], classes, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = [self.down[0](x)]
        for block in self.down[1:]:
            skips.append(block(F.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for block in self.up:
            skip = skips.pop()
            x = block(torch.cat([F.interpolate(x, skip.shape[2:], mode="bilinear"), skip], 1))
        return self.head(x)


@dataclass
class Network:
    make: Callable[[], nn.Module]
    on_gpu: tuple[int, int]  # the batch and the side, as is the next
    on_cpu: tuple[int, int]

    def input_shape(self, device: torch.device) -> tuple[int, ...]:
        batch, side = self.on_cpu if device.type == "cpu" else self.on_gpu
        return batch, 3, side, side


def _segmenter(make: Callable[..., nn.Module], **options: bool) -> Callable[[], nn.Module]:
    return partial(make, weights_backbone=None, **options)


def _classifier(name: str) -> Network:
    return Network(partial(timm.create_model, name), (256, 224), (4, 224))


NETWORKS = {
    "DeepLabv3-ResNet50": Network(
        _segmenter(segmentation.deeplabv3_resnet50, aux_loss=True), (16, 512), (2, 128)
    ),
    "DeepLabv3-MobileNetV3": Network(
        _segmenter(segmentation.deeplabv3_mobilenet_v3_large), (32, 512), (2, 256)
    ),
    "LR-ASPP": Network(_segmenter(segmentation.lraspp_mobilenet_v3_large), (32, 512), (2, 512)),
    "SegFormer-B0": Network(SegFormer, (16, 512), (2, 256)),
    "UPerNet-ConvNeXt": Network(upernet, (16, 512), (2, 256)),
    "U-Net": Network(UNet, (16, 512), (2, 128)),
    "ResNet-18": Network(models.resnet18, (256, 224), (4, 224)),
    "MobileNetV2": Network(models.mobilenet_v2, (256, 224), (4, 224)),
    "tf_efficientnet_b0": _classifier("tf_efficientnet_b0"),
    "convnext_atto": _classifier("convnext_atto"),
}


def outputs_of(model: nn.Module, x: Tensor) -> list[Tensor]:
    output = model(x)
    return list(output.values()) if isinstance(output, dict) else [output]
