"""dense_crf, CrfRnn, DenseCrfLoss and logits_from_labels."""

import math
import random

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import torch_gradops as tg

from ..checks import (
    LAYOUTS,
    assert_matches_reference,
    assert_near,
    assert_same,
    both_ways,
    thread_count,
)
from ..reference.lattice import crf_loss, mean_field


def noise_image(*shape, device="cpu"):
    return torch.randint(40, shape, dtype=torch.uint8, device=device)


@pytest.mark.kernels
@pytest.mark.parametrize("labels", [2, 3, 21, 150])
@pytest.mark.parametrize("iterations", [0, 3])
def test_dense_crf_defaults(labels, iterations, device):
    logits, image = torch.randn(2, labels, 9, 31).double(), noise_image(2, 3, 9, 31)
    mixes = 3 * torch.eye(labels).double(), 10 * torch.eye(labels).double()
    actual = both_ways(
        lambda x: tg.dense_crf(x, image.to(device), iterations), [logits.float().to(device)]
    )
    expected = both_ways(
        lambda x: mean_field(x, image, iterations, 80, 13, 3, *mixes, "symmetric").softmax(1),
        [logits],
    )
    for one, other in zip(actual, expected, strict=True):
        torch.testing.assert_close(one.cpu().double(), other, rtol=1e-4, atol=1e-4)


@pytest.mark.kernels
@pytest.mark.seeds(12)
def test_random_crfs_match_the_reference(seed, device):
    rng = random.Random(seed)
    batch, labels = rng.randint(1, 3), rng.choice([2, 3, 5, 21, 33])
    sides = [rng.randint(2, 14) for _ in "yx"] if rng.random() < 0.7 else [2, 3, rng.randint(1, 9)]
    image = noise_image(batch, rng.randint(1, 4), *sides)
    settings = rng.randint(1, 3), rng.randint(2, 80), rng.randint(8, 40), rng.randint(1, 4)
    inputs = [torch.randn(batch, labels, *sides), *torch.randn(2, labels, labels)]
    layout = rng.choice([*LAYOUTS.values()])
    assert_matches_reference(
        lambda x, *mixes: tg.dense_crf(x, image.to(device), *settings, *mixes),
        lambda x, *mixes: mean_field(x, image, *settings, *mixes, "symmetric").softmax(1),
        [layout(x.to(device).double()) for x in inputs],
    )


@pytest.mark.kernels
def test_volumes_with_every_gradient(device):
    inputs = [torch.randn(2, 5, 3, 4, 6), torch.rand(2, 2, 3, 4, 6)]
    inputs += [2 + torch.rand(3), 0.4 + torch.rand(2), 1 + torch.rand(3), *torch.randn(2, 5, 5)]
    assert_matches_reference(
        lambda x, image, *rest: tg.dense_crf(x, image, 3, *rest),
        lambda x, image, *rest: mean_field(x, image, 3, *rest, "symmetric").softmax(1),
        [x.double().to(device) for x in inputs],
    )


@pytest.mark.kernels
def test_crf_rnn_parameter_gradients(device):
    layer = tg.nn.CrfRnn(3, 2, theta_alpha=(5, 6), theta_beta=20, learn_thetas=True).to(device)
    names = [name for name, _ in layer.named_parameters()]
    values = [(x.detach() + 0.2 * torch.randn_like(x)).double() for x in layer.parameters()]

    def ours(x, image, *parameters):
        return torch.func.functional_call(
            layer, dict(zip(names, parameters, strict=True)), (x, image)
        )

    def reference(x, image, spatial, bilateral, outer, alpha, beta, gamma):
        thetas = torch.tensor([5, 6]) * alpha.exp(), 20 * beta.exp(), 3 * gamma.exp()
        return mean_field(x, image, 2, *thetas, outer @ spatial, outer @ bilateral, "after")

    images = [
        torch.randn(2, 3, 14, 15, device=device).double(),
        noise_image(2, 3, 14, 15, device=device),
    ]
    assert_matches_reference(ours, reference, images + values)


def test_large_images_give_the_same_alone_and_in_a_batch(device):
    """The CPU takes large images one at a time."""
    logits, image = (
        torch.randn(3, 2, 260, 260, device=device),
        noise_image(3, 1, 260, 260, device=device),
    )
    upstream = torch.randn_like(logits)
    batch = both_ways(tg.dense_crf, [logits, image], upstream)
    alone = both_ways(tg.dense_crf, [logits[2], image[2]], upstream[2])
    for many, one in zip(batch, alone, strict=True):
        torch.testing.assert_close(many[2], one, rtol=1e-3, atol=1e-3)


def test_lattices_that_outgrow_the_cache(device):
    """The CPU blurs these in place, along chains, and sums the weights' gradients in pieces."""
    logits, image = (
        torch.randn(1, 21, 100, 110, device=device),
        noise_image(1, 3, 100, 110, device=device),
    )

    inputs = [logits, torch.randn(21, 21, device=device), 5 + torch.randn(21, device=device)]

    def fused(x, *weights):
        return tg.dense_crf(x, image, 3, 30, 1.5, 0.4, *weights)

    expected, pull_back = torch.func.vjp(fused, *inputs)  # composes the plain filter
    torch.testing.assert_close(
        both_ways(fused, inputs, logits), [expected, *pull_back(logits)], rtol=1e-3, atol=1e-3
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_parameter_gradients_do_not_depend_on_the_thread_count(dtype):
    layer = tg.nn.CrfRnn(21, 2, learn_thetas=True).to(dtype)
    with torch.no_grad():
        for parameter in layer.parameters():
            parameter += torch.randn_like(parameter) / 10
    logits, image = torch.randn(1, 21, 190, 200, dtype=dtype), noise_image(1, 3, 190, 200)
    results = []
    for count in (1, 2, 5):
        with thread_count(count):
            results.append(
                torch.autograd.grad(layer(logits, image), list(layer.parameters()), logits)
            )
    assert_same(results[0], results[1])
    assert_same(results[0], results[2])


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.float64], ids=str)
def test_extreme_logits_stay_finite(dtype, device):
    logits = torch.randint(-1, 2, (1, 4, 9, 9), device=device).to(dtype) * torch.finfo(dtype).max
    for op in (tg.dense_crf, tg.nn.CrfRnn(4).to(device)):
        results = both_ways(op, [logits, noise_image(1, 3, 9, 9, device=device)])
        assert all(x.isfinite().all() for x in results)


@pytest.mark.kernels
def test_minus_infinity_rules_a_label_out(device):
    logits, image = torch.randn(1, 4, 9, 9, device=device), noise_image(1, 3, 9, 9, device=device)
    logits[:, 3] = -math.inf
    upstream = torch.randn_like(logits)
    result, grad = both_ways(tg.dense_crf, [logits, image], upstream)
    expected = both_ways(tg.dense_crf, [logits[:, :3], image], upstream[:, :3])
    assert_near(result, F.pad(expected[0], (0, 0, 0, 0, 0, 1)))
    assert_near(grad, F.pad(expected[1], (0, 0, 0, 0, 0, 1)))

    logits[..., 0, 0] = -math.inf  # no label is left, which must not poison the other pixels
    result = tg.dense_crf(logits, image)
    assert result.sum(1).flatten().tolist() == pytest.approx([0] + [1] * 80, abs=1e-5)
    assert_near(torch.vmap(tg.dense_crf)(logits, image), result)


@pytest.mark.kernels
@pytest.mark.parametrize("bad", [math.nan, math.inf])
@pytest.mark.parametrize("name", ["dense_crf", "CrfRnn"])
def test_a_bad_logit_spoils_its_own_pixel_alone(name, bad, device):
    logits, image = torch.randn(2, 3, 6, 7, device=device), noise_image(2, 3, 6, 7, device=device)
    crf = tg.dense_crf if name == "dense_crf" else tg.nn.CrfRnn(3).to(device)
    op, upstream = lambda x: crf(x, image), torch.randn_like(logits)
    logits[1, :, 2, 2], upstream[1, :, 2, 2] = -math.inf, 0
    expected = both_ways(op, [logits], upstream)
    for x in (*expected, upstream):
        x[1, :, 2, 2] = math.nan
    logits[1, :, 2, 2] = torch.tensor([0, bad, 1])
    composed, pull_back = torch.func.vjp(op, logits)
    for results in (both_ways(op, [logits], upstream), [composed, *pull_back(upstream)]):
        torch.testing.assert_close(results, expected, rtol=1e-4, atol=1e-4, equal_nan=True)


@pytest.mark.kernels
@pytest.mark.parametrize("weight", [3, [3], [[3]], [2, 4]], ids=str)
@pytest.mark.parametrize("batch", [(), (2,)], ids=str)
def test_one_channel_is_a_sigmoids_logit(weight, batch, device):
    z, image = (
        torch.randn(*batch, 1, 8, 9, device=device),
        noise_image(*batch, 3, 8, 9, device=device),
    )

    def as_two(z):
        logits, both = torch.cat([0 * z, z], -3), weight if weight == [2, 4] else 3
        return tg.dense_crf(logits, image, spatial_weight=both)[..., 1:, :, :]

    results = both_ways(lambda z: tg.dense_crf(z, image, spatial_weight=weight), [z])
    assert_same(results, both_ways(as_two, [z]))
    assert_near(tg.dense_crf(z, image, 0), z.sigmoid())


def test_the_loss_takes_one_channel_as_a_sigmoids(device):
    p, image = torch.rand(2, 1, 8, 9, device=device), noise_image(2, 3, 8, 9, device=device)
    loss, mask = tg.nn.DenseCrfLoss(), torch.rand_like(p) > 0.3
    assert_near(loss(p, image, mask), loss(torch.cat([1 - p, p], 1), image, mask))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
def test_the_loss_accepts_rounding(dtype, device):
    image = noise_image(1, 3, 8, 9, device=device)
    p = F.one_hot(image[:, 0].long() % 2).movedim(3, 1).to(dtype)
    rounded, loss = p * (1 + torch.finfo(dtype).eps), tg.nn.DenseCrfLoss()
    assert rounded.max() > 1
    for given in (rounded, rounded.float()):
        torch.testing.assert_close(loss(given, image), loss(p, image), rtol=0.02, atol=0)
    with pytest.raises(ValueError, match=r"from 0 to 1, got values from 0 to 1\.125"):
        loss(1.125 * p, image)


@pytest.mark.parametrize("scale_factor", [1, 0.25])
def test_the_loss_of_a_nan_is_nan(scale_factor, device):
    p, image = torch.rand(1, 2, 8, 8, device=device), noise_image(1, 3, 8, 8, device=device)
    p[0, 0, 0, 0] = math.nan
    assert tg.nn.DenseCrfLoss(scale_factor=scale_factor)(p, image).isnan()


def test_learned_thetas_travel_in_the_state_dict():
    trained = nn.Sequential(tg.nn.CrfRnn(3, theta_alpha=20, theta_beta=0.05, learn_thetas=True))
    fresh = nn.Sequential(tg.nn.CrfRnn(3, learn_thetas=True))
    fresh.load_state_dict(trained.half().state_dict())
    assert fresh[0].thetas()["theta_alpha"] == [20]
    assert "theta_alpha=20, theta_beta=0.05, theta_gamma=3, learn_thetas=True" in repr(fresh)
    logits, image = torch.randn(3, 8, 9), torch.rand(3, 8, 9)
    assert_same(fresh[0](logits, image), trained[0](logits, image))


def test_each_lattice_is_built_once_and_training_keeps_one_tensor_per_iteration(device):
    logits = torch.randn(1, 21, 30, 30, device=device, requires_grad=True)
    image = noise_image(1, 3, 30, 30, device=device)

    def saved_bytes(iterations):
        sizes = []
        with torch.autograd.graph.saved_tensors_hooks(
            lambda x: sizes.append(x.nbytes) or x, lambda x: x
        ):
            tg.nn.CrfRnn(21, iterations).to(device)(logits, image).sum().backward()
        return sum(sizes)

    with torch.profiler.profile() as profiler:
        few = saved_bytes(2)
    assert [event.name for event in profiler.events()].count("torch_gradops::_lattice_graph") == 2
    assert saved_bytes(12) - few <= 10 * 1.15 * logits.nbytes


def test_state_dict_is_crfasrnn_pytorchs():
    eye = torch.eye(4)
    expected = {
        "spatial_ker_weights": 3 * eye,
        "bilateral_ker_weights": 5 * eye,
        "compatibility_matrix": eye,
    }
    assert_same(dict(tg.nn.CrfRnn(4).state_dict()), expected)


def test_from_keras_subtracts_the_pairwise_term():
    spatial, bilateral, outer = torch.randn(3, 4, 4)
    layer = tg.nn.CrfRnn.from_keras(
        spatial.numpy(), bilateral.numpy(), outer.numpy(), num_iterations=1
    )
    logits, image = torch.randn(4, 6, 7), noise_image(3, 6, 7)
    messages = tg.high_dim_filter(
        torch.cat([logits.softmax(0), torch.ones(1, 6, 7)]), image, False, theta_gamma=3
    )
    pairwise = spatial @ (messages[:4] / messages[4]).flatten(1)
    pairwise += bilateral @ tg.bilateral_filter(logits.softmax(0), image, 160, 3).flatten(1)
    assert_near(layer(logits, image), logits - (outer @ pairwise).view_as(logits))


def test_learned_thetas_stay_positive():
    layer = tg.nn.CrfRnn(2, learn_thetas=True)
    assert layer.thetas() == {"theta_alpha": [160], "theta_beta": [3], "theta_gamma": [3]}
    layer(torch.randn(2, 9, 9), noise_image(3, 9, 9)).square().sum().backward()
    torch.optim.Adam(layer.parameters(), 5).step()
    for (start,), (learned,) in zip([[160], [3], [3]], layer.thetas().values(), strict=True):
        assert 0 < learned != start


def discs(count, device, side=24):
    """Return noisy pictures of discs, and their masks."""
    grid = torch.stack(torch.meshgrid(torch.arange(side), torch.arange(side), indexing="ij"))
    centres = side * (0.25 + 0.5 * torch.rand(count, 2, 1, 1))
    masks = ((grid - centres).norm(dim=1) < side / 4).long()
    images = 100 + 30 * masks[:, None] + 25 * torch.randn(count, 3, side, side)
    return images.clamp(0, 255).byte().to(device), masks.to(device)


def test_training_through_crf_rnn_improves_held_out_masks(device):
    held_out, truth = discs(16, device)

    def trained_error(crf):
        network = nn.Conv2d(3, 2, 1).to(device)
        optimizer = torch.optim.Adam([*network.parameters(), *crf.parameters()], 0.05)

        def predict(images):
            return crf(network((images - 110.0) / 30), images)

        for _ in range(50):
            images, masks = discs(4, device)
            optimizer.zero_grad()
            F.cross_entropy(predict(images), masks).backward()
            optimizer.step()
        return (predict(held_out).argmax(1) != truth).float().mean()

    without, through = (
        trained_error(
            tg.nn.CrfRnn(2, steps, theta_alpha=3, theta_beta=60, theta_gamma=1.5).to(device)
        )
        for steps in (0, 3)
    )
    assert through < 0.4 * without


@pytest.mark.parametrize("shape", [(2, 3, 7, 8), (1, 3, 4, 5, 6)], ids=str)
def test_loss_takes_a_mask_with_or_without_channels(shape, device):
    p, image = torch.rand(shape, device=device), noise_image(*shape, device=device)
    mask, loss = torch.rand_like(p[:, 0]) > 0.3, tg.nn.DenseCrfLoss()
    expected = crf_loss((p * mask[:, None]).cpu().double(), image.cpu(), 100, 15)
    assert_near(loss(p, image, mask), expected)
    assert_near(loss(p, image, mask[:, None].float()), expected)


def test_logits_from_labels(device):
    labels = torch.tensor([[0, 2, 255]], dtype=torch.uint8, device=device)
    expected = torch.tensor([[[0.8, 0.1, 1 / 3]], [[0.1, 0.1, 1 / 3]], [[0.1, 0.8, 1 / 3]]])
    assert_near(tg.logits_from_labels(labels, 3, 0.8, ignore_index=255).exp(), expected)
    volumes = labels.long().expand(2, 4, 1, 3)
    assert_near(
        tg.logits_from_labels(volumes, 3, 0.8, 255).exp(),
        expected[None, :, None].expand(2, 3, 4, 1, 3),
    )
    certain = tg.logits_from_labels(labels[None] > 0, 2, 1.0)
    assert certain.tolist() == [[[[0, -math.inf, -math.inf]], [[-math.inf, 0, 0]]]]


@pytest.mark.kernels
@pytest.mark.seeds(12)
def test_logits_from_random_labels(seed, device):
    rng = random.Random(seed)
    shape = [rng.choice([1, 2, 5]), rng.choice([1, 3, 40]), rng.choice([1, 7, 16, 131])]
    classes, ignored = rng.choice([2, 3, 21, 100]), rng.choice([None, 0, 127])
    labels = torch.randint(classes, shape, device=device)
    if ignored is not None:
        labels[torch.rand(shape, device=device) < 0.4] = ignored
    expected = torch.full([*shape, classes], 0.25 / (classes - 1), device=device)
    expected[labels[..., None] == torch.arange(classes, device=device)] = 0.75
    expected[labels == ignored] = 1 / classes
    given = labels.to(rng.choice([torch.uint8, torch.int8, torch.int32, torch.int64]))

    def convert(labels):
        return tg.logits_from_labels(labels, classes, 0.75, ignored)

    for logits in (
        convert(given.mT.contiguous().mT),
        torch.vmap(convert, 1)(given.transpose(0, 1)),
        torch.vmap(convert)(given[:, None])[:, 0],
    ):
        assert_near(logits.exp(), expected.movedim(-1, 1))
    given[-1, -1, -1] = classes
    with pytest.raises(ValueError, match=f"got values from .* to {classes}$"):
        convert(given)


def test_logits_from_labels_compile_for_any_size(device):
    compiled = torch.compile(tg.logits_from_labels, fullgraph=True, dynamic=True, backend="eager")
    for shape in [(2, 5, 7), (3, 9, 4)]:
        labels = torch.randint(3, shape, device=device)
        assert torch.equal(compiled(labels, 3, 0.8), tg.logits_from_labels(labels, 3, 0.8))
    torch.library.opcheck(torch.ops.torch_gradops.logits_from_labels, (labels, 3, 0.8, 2))


@pytest.mark.large
@pytest.mark.parametrize(
    ("shape", "channels"),
    [((70000, 2, 2, 2), 1), ((1, 4096, 2, 2), 3), ((1, 2, 70000, 2), 1)],
    ids=str,
)
def test_past_65535_or_with_the_most_labels(shape, channels, device):
    logits = torch.randn(shape, device=device).double()
    image = noise_image(shape[0], channels, *shape[2:], device=device)
    eye, upstream = torch.eye(shape[1]).double(), torch.randn_like(logits)
    expected = both_ways(
        lambda x: mean_field(
            x, image[-1:].cpu(), 2, 80, 13, 3, 3 * eye, 10 * eye, "symmetric"
        ).softmax(1),
        [logits[-1:].cpu()],
        upstream[-1:].cpu(),
    )
    results = both_ways(lambda x: tg.dense_crf(x, image, 2), [logits], upstream)
    for actual, wanted in zip(results, expected, strict=True):
        assert_near(actual[-1:], wanted)
