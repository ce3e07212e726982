import pytest
import torch
import torch._inductor.config

# A cached graph would keep the shapes that an earlier build of the library promised.
torch._inductor.config.fx_graph_cache = False

DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]


def pytest_addoption(parser):
    parser.addoption("--seeds", type=int, default=1, help="try this many times the random cases")


def pytest_generate_tests(metafunc):
    if marker := metafunc.definition.get_closest_marker("seeds"):
        metafunc.parametrize("seed", range(marker.args[0] * metafunc.config.getoption("seeds")))


@pytest.fixture(params=DEVICES)
def device(request):
    return torch.device(request.param)


@pytest.fixture(autouse=True)
def _repeatable():
    torch.manual_seed(0)
    with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
        yield
