"""A small network under `torch.compile(mode="reduce-overhead")`, beside eager mode."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import torch_gradops as tg

from .measure import wall_times
from .report import markdown, milliseconds


class Segmenter(nn.Module):
    """Ends with ops that wait for the GPU, and so must stay outside its graphs."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = tg.nn.Conv2d(3, 16, 3, stride=2, padding="same")
        self.depthwise = tg.nn.Conv2d(16, 16, 5, padding="same", groups=16)
        self.head = nn.Conv2d(16, 4, 1)
        self.smoothness = tg.nn.DenseCrfLoss(theta_beta=0.1)

    def forward(self, x: Tensor, labels: Tensor) -> Tensor:
        y = tg.avg_pool2d(self.depthwise(self.stem(x)).tanh(), 3, 2, "SAME")
        y = tg.resize_bilinear(tg.sliced(self.head(y))[..., ::-1], [32, 32])
        y = F.interpolate(y, x.shape[2:], mode="bilinear") + tg.logits_from_labels(labels, 4, 0.3)
        return F.cross_entropy(y, labels) + 1e-8 * self.smoothness(y.softmax(1), x)


def gradients(model: nn.Module, *inputs: Tensor) -> list[Tensor]:
    torch.compiler.cudagraph_mark_step_begin()
    return [x.clone() for x in torch.autograd.grad(model(*inputs), [*model.parameters()])]


def extra_tables(device: torch.device) -> list[str]:
    torch.backends.cudnn.allow_tf32 = False
    tg.accelerate()
    model = Segmenter().to(device)
    compiled = torch.compile(model, mode="reduce-overhead", fullgraph=True)
    # The first calls warm up and record. The later ones replay, and must follow new data.
    for _ in range(5):
        inputs = (
            torch.rand(2, 3, 96, 96, device=device),
            torch.randint(4, (2, 96, 96), device=device),
        )
        expected = gradients(model, *inputs)
        torch.testing.assert_close(gradients(compiled, *inputs), expected, rtol=1e-3, atol=1e-5)
    times = wall_times([partial(gradients, form, *inputs) for form in (model, compiled)], device)
    tg.accelerate(enabled=False)
    return [
        "Milliseconds for forward plus backward. The gradients agree.\n\n"
        + markdown(["eager", "reduce-overhead"], [[*map(milliseconds, times)]])
    ]
