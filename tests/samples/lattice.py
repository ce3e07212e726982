import math

import torch
from torch import nn

import torch_gradops as tg

from ..reference.lattice import filter_of, image_features
from .sample import BadCall, Sample


class BuildAndFilter(nn.Module):
    def forward(self, values, features):
        return tg.lattice_filter(values, tg.build_lattice(features), "before", transpose=True)


class Bilateral(nn.Module):
    def forward(self, x, rgb):
        return tg.high_dim_filter(x, rgb, True, (4.0, 7.0), 0.7)


class SpatialBackwards(nn.Module):
    def forward(self, x, rgb):
        return tg.high_dim_filter(x, rgb, False, theta_gamma=3, backwards=True)


class Denoise(nn.Module):
    def forward(self, x, guide):
        return tg.bilateral_filter(x, guide, 5.0, [90.0, 60.0, 70.0])


def bytes_like(n, h, w):
    return torch.randint(256, (n, 3, h, w), dtype=torch.uint8)


def sample(module, reference, guide, needs=((), (0,))):
    return Sample(
        type(module).__name__,
        module,
        reference,
        lambda n, h, w: [torch.randn(n, 3, h, w), guide(n, h, w)],
        image_axes=((2, 3), (2, 3)),
        needs=needs,
        builds_lattice=True,
    )


SAMPLES = [
    sample(
        BuildAndFilter(),
        lambda x, f: filter_of(f, "before", True)(x),
        lambda n, h, w: torch.randn(n, 3, h, w),
        needs=((), (0, 1)),
    ),
    sample(
        Bilateral(),
        lambda x, rgb: filter_of(image_features(rgb, (4, 7), 0.7))(x),
        lambda n, h, w: torch.rand(n, 3, h, w),
    ),
    sample(
        SpatialBackwards(),
        lambda x, rgb: filter_of(image_features(rgb, 3), transpose=True)(x),
        bytes_like,
    ),
    sample(
        Denoise(),
        lambda x, rgb: filter_of(image_features(rgb, 5, (90, 60, 70)), "after")(x),
        bytes_like,
    ),
]


def bad_calls():
    def ones(device, *shape):
        return torch.ones((), device=device).expand(shape)

    def high_dim(
        label, words, x=(2, 3, 4, 5), rgb=(2, 3, 4, 5), fill=1.0, bilateral=True, **thetas
    ):
        def call(device):
            return tg.high_dim_filter(
                ones(device, *x), torch.tensor(fill, device=device).expand(rgb), bilateral, **thetas
            )

        return BadCall(f"high_dim_filter-{label}", call, ValueError, ("high_dim_filter", *words))

    for name in ("theta_alpha", "theta_beta", "theta_gamma"):
        options = {"bilateral": name != "theta_gamma"}
        for value in (0, -2, math.inf, math.nan):
            words = (name, "positive and finite")
            yield high_dim(f"{name}={value}", (*words, str(value)), **{name: value}, **options)
            yield high_dim(
                f"{name}=tensor({value})", words, **{name: torch.tensor(value)}, **options
            )
        yield high_dim(
            f"{name}-count",
            (name, "one number or", "[1, 2, 3, 4]"),
            **{name: [1, 2, 3, 4]},
            **options,
        )
    yield high_dim("nan", ("rgb / theta_beta", "finite", "nan"), fill=math.nan)
    yield high_dim(
        "tiny theta", ("position / theta_alpha", "at most 1048576", "4e+09"), theta_alpha=1e-9
    )
    yield high_dim("rank", ("input", "[C, H, W]", "[4, 5]"), x=(4, 5), rgb=(4, 5))
    yield high_dim("batch", ("rgb", "[2, channels, 4, 5]", "[1, 3, 4, 5]"), rgb=(1, 3, 4, 5))
    yield high_dim("hwc", ("rgb", "[channels, 4, 5]", "[4, 5, 3]"), x=(2, 4, 5), rgb=(4, 5, 3))
    yield high_dim("channels", ("rgb", "at most 30 channels", "[2, 31, 4, 5]"), rgb=(2, 31, 4, 5))
    yield high_dim("pixels", ("rgb", "below 2^31"), x=(1, 2**15, 2**15), rgb=(3, 2**15, 2**15))
    yield BadCall(
        "bilateral_filter-device",
        lambda device: tg.bilateral_filter(ones(device, 1, 4, 4), ones("meta", 1, 4, 4), 1, 1),
        ValueError,
        ("bilateral_filter", "guide", "device", "meta"),
    )

    def build(label, words, shape=(1, 2, 9), fill=1.0):
        def call(device):
            return tg.build_lattice(torch.tensor(fill, device=device).expand(shape))

        return BadCall(
            f"build_lattice-{label}", call, ValueError, ("build_lattice", "features", *words)
        )

    for fill in (math.nan, math.inf, 2e6):
        yield build(str(fill), ("finite and at most 1048576", f"{fill:g}"), fill=fill)
    for shape in ([5], [1, 0, 5], [1, 33, 5]):
        yield build(str(shape), ("D from 1 to 32", str(shape)), shape)
    yield build("entries", ("below 2^31",), (1, 1, 2**30))

    def apply(label, words, shape=(2, 3, 9), error=ValueError, change=lambda x: x, **options):
        def call(device):
            lattice = change(tg.build_lattice(ones(device, 2, 2, 9)))
            return tg.lattice_filter(ones(device, *shape), lattice, **options)

        return BadCall(f"lattice_filter-{label}", call, error, ("lattice_filter", *words))

    for shape in ([1, 3, 9], [2, 3, 8], [2, 3, 3, 3]):
        yield apply(str(shape), ("values", "N = 2", "[9]", str(shape)), shape)
    yield apply("normalize", ("normalize", "symmetric", "both"), normalize="both")
    yield apply("count", ("lattice", "5 tensors", "4"), change=lambda x: x[:4])
    yield apply("device", ("lattice", "device", "meta"), change=lambda x: [t.to("meta") for t in x])
    yield apply(
        "type",
        ("lattice", "int32", "Long"),
        error=TypeError,
        change=lambda x: x._replace(vertices=x.vertices.long()),
    )
    for field in tg.Lattice._fields:
        yield apply(
            field,
            ("lattice", "shapes", field),
            change=lambda x, field=field: x._replace(**{field: getattr(x, field)[1:]}),
        )


BAD_CALLS = list(bad_calls())
