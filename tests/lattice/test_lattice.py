"""The lattice: its structure, its filter, and its gradients."""

import random

import pytest
import skimage
import torch

import torch_gradops as tg

from ..checks import assert_matches_reference, assert_near, assert_same, both_ways
from ..reference.lattice import Lattice, filter_of, image_features

pytestmark = pytest.mark.kernels

NORMALIZATIONS = ["none", "after", "before", "symmetric"]


def photo(top=100, left=180, side=48):
    return torch.from_numpy(skimage.data.astronaut()[top : top + side, left : left + side]).movedim(
        2, 0
    )


def assert_same_graph(features):
    """The reference numbers vertices as every device must."""
    built, expected = tg.build_lattice(features[None]), Lattice(features.cpu().double())
    assert_same(built.vertices[0].long(), expected.vertices)
    assert_same(built.neighbors.long(), expected.neighbors)
    owners, order = built.vertices.flatten().sort(stable=True)
    assert_same(built.order.long(), order)
    assert_same(built.starts.diff().long(), owners.bincount())


@pytest.mark.parametrize("dimensions", [1, 2, 3, 4, 5, 6, 9, 16, 32])
@pytest.mark.parametrize("spread", [0.1, 3, 1e6])
def test_graph_equals_the_references(dimensions, spread, device):
    centres = spread * (2 * torch.rand(dimensions, 10) - 1)
    features = centres.repeat(1, 7) + 0.3 * torch.randn(dimensions, 70)
    assert_same_graph(features.to(device))


@pytest.mark.parametrize("theta", [0.3, 1, 3, 40])
def test_ties_on_a_pixel_grid_break_as_in_float32(theta, device):
    image = torch.randn(1, 1, 21, 30, device=device)
    features = image_features(image.cpu(), theta)
    assert_same_graph(features[0].flatten(1).float().to(device))
    for dtype in (torch.float32, torch.float64):
        result = tg.high_dim_filter(image.to(dtype), image, False, theta_gamma=theta)
        assert_near(result.float(), filter_of(features)(image.cpu().double()))


def test_features_of_a_million_do_not_wrap(device):
    features = torch.tensor([1e6, -1e6, 0, 65536, 1e6], device=device).expand(1, 5, 5)
    values = torch.eye(5, device=device)[None]
    result = tg.lattice_filter(values, tg.build_lattice(features), "after")[0]
    assert_near(
        result,
        torch.eye(5).index_put((torch.tensor([[0], [4]]), torch.tensor([0, 4])), torch.tensor(0.5)),
    )


def test_weights_of_refused_features_spare_the_others(device):
    features = torch.randn(1, 5, 20, device=device)
    expected = tg.build_lattice(features).weights
    features[..., :3] = torch.tensor([torch.nan, torch.inf, -1e30])
    assert_same(torch.ops.torch_gradops._lattice_weights(features)[..., 3:], expected[..., 3:])


@pytest.mark.seeds(40)
def test_random_cases_match_the_reference(seed, device):
    rng = random.Random(seed)
    points = rng.choice([(1,), (37,), (300,), (7, 9), (3, 4, 5), (2, 1, 3, 4)])
    batch, channels = rng.randint(1, 3), rng.choice([1, 2, 4, 5, 13, 21, 32, 40, 70])
    dtype = rng.choice([torch.float32, torch.float64])
    values = torch.randn(batch, *points, channels).movedim(-1, 1).to(device, dtype)
    values = values.contiguous() if rng.random() < 0.6 else values
    features = torch.randn(batch, rng.choice([1, 2, 3, 5, 8]), *points).to(values)
    options = rng.choice(NORMALIZATIONS), rng.random() < 0.5
    if points == (1,):  # the features' gradient nearly cancels, and does so wholly if normalised
        options, values, features = ("none", options[1]), values.double(), features.double()
    assert_matches_reference(
        lambda x, f: tg.lattice_filter(x, tg.build_lattice(f), *options),
        lambda x, f: filter_of(f, *options)(x),
        [values, features],
    )


@pytest.mark.parametrize("normalize", NORMALIZATIONS)
def test_transpose_is_the_adjoint(normalize, device):
    lattice = tg.build_lattice(torch.randn(2, 5, 500, dtype=torch.float64, device=device))
    x, y = torch.randn(2, 2, 3, 500, dtype=torch.float64, device=device)
    forward = (tg.lattice_filter(x, lattice, normalize) * y).sum()
    assert_near(forward, (x * tg.lattice_filter(y, lattice, normalize, transpose=True)).sum())
    assert not torch.isclose(forward, (x * tg.lattice_filter(y, lattice, normalize)).sum())


def test_close_to_the_exact_gaussian_sum(device):
    image = photo()
    features = image_features(image[None].double(), 8, 20)[0].flatten(1).T
    kernel = (-torch.cdist(features, features).square() / 2).exp()
    exact = image.flatten(1).double() @ kernel / kernel.sum(0)
    result = tg.bilateral_filter(image.to(device), image.to(device), 8, 20)
    assert result.dtype == torch.float32
    assert (result.flatten(1).cpu() - exact).norm() < 0.02 * exact.norm()


def test_one_vertex_can_own_everything(device):
    """Long enough for every level of the CUDA splat."""
    features = torch.zeros(1, 1, 40000, dtype=torch.float64, device=device)
    features[..., 1234:3000] = 9
    values = torch.rand_like(features)
    result = tg.lattice_filter(values, tg.build_lattice(features))
    assert_near(result, filter_of(features.cpu())(values.cpu()))


def test_volumes_with_thetas_per_axis_and_channel(device):
    inputs = [
        torch.randn(2, 2, 3, 4, 5),
        torch.rand(2, 2, 3, 4, 5),
        1 + torch.rand(3),
        0.3 + torch.rand(2),
    ]
    assert_matches_reference(
        lambda x, guide, alpha, beta: tg.high_dim_filter(x, guide, True, alpha, beta),
        lambda x, guide, alpha, beta: filter_of(image_features(guide, alpha, beta))(x),
        [x.to(device).double() for x in inputs],
    )


def test_an_image_gives_the_same_alone_and_in_a_batch(device):
    x, guide = torch.randn(3, 5, 9, 8, device=device), torch.rand(3, 3, 9, 8, device=device)
    assert_near(
        tg.high_dim_filter(x[1], guide[1], True, 4, 0.5),
        tg.high_dim_filter(x, guide, True, 4, 0.5)[1],
    )


def test_a_theta_can_be_learned(device):
    clean = photo(side=24).to(device).float()
    noisy = clean + 20 * torch.randn_like(clean)
    log_thetas = torch.tensor([2.0, 20.0], device=device).log().requires_grad_()
    optimizer, errors = torch.optim.Adam([log_thetas], 0.2), []
    for _ in range(25):
        errors.append(
            (tg.bilateral_filter(noisy, noisy, *log_thetas.exp()) - clean).square().mean()
        )
        optimizer.zero_grad()
        errors[-1].backward()
        optimizer.step()
    assert errors[-1] < 0.6 * errors[0]


@pytest.mark.parametrize("field", ["vertices", "neighbors", "order", "starts"])
def test_altered_indices_stay_in_bounds(field, device):
    lattice = tg.build_lattice(torch.randn(2, 3, 700, device=device))
    wild = torch.randint_like(getattr(lattice, field), -(2**31), 2**31 - 1)
    values = torch.randn(2, 5, 700, device=device)
    expected = tg.lattice_filter(values, lattice)

    def altered(x, weights):
        return tg.lattice_filter(x, lattice._replace(weights=weights, **{field: wild}))

    assert both_ways(altered, [values, lattice.weights])[0].shape == values.shape
    assert_same(tg.lattice_filter(values, lattice), expected)


def test_backward_reuses_the_lattice_and_skips_the_guide(device):
    x = torch.randn(3, 8, 9, device=device, requires_grad=True)
    result = tg.high_dim_filter(x, torch.rand_like(x), True)
    with torch.profiler.profile() as profiler:
        result.sum().backward()
    ours = [event.name for event in profiler.events() if event.name.startswith("torch_gradops::_")]
    assert ours == ["torch_gradops::_lattice_apply"]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_lattice_moves_to_a_gpu_and_filters_inside_a_cuda_graph():
    lattice, values = tg.build_lattice(torch.randn(2, 5, 900)), torch.randn(2, 7, 900)
    moved, on_gpu = tg.Lattice(*(x.cuda() for x in lattice)), values.cuda()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = tg.lattice_filter(on_gpu, moved, "symmetric")
    graph.replay()
    assert_near(result, tg.lattice_filter(values, lattice, "symmetric"))


@pytest.mark.large
@pytest.mark.parametrize("shape", [(70000, 2, 2, 2), (1, 70000, 2, 2), (1, 2, 70000, 2)], ids=str)
def test_past_65535(shape, device):
    x = torch.randn(shape, device=device).double()
    guide = torch.rand(shape[0], 1, *shape[2:], device=device).double()
    expected = filter_of(image_features(guide[-1:].cpu(), 3, 1))(x[-1:, -2:].cpu())
    assert_near(tg.high_dim_filter(x, guide, True, 3, 1)[-1:, -2:], expected)
