import pytest
import torch
import torch._inductor.config

# A cached graph would keep the shapes that an earlier build of the library promised.
torch._inductor.config.fx_graph_cache = False

DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]


@pytest.fixture(params=DEVICES)
def device(request):
    return torch.device(request.param)


@pytest.fixture(autouse=True)
def _repeatable():
    torch.manual_seed(0)
    with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
        yield
