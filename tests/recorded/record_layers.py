"""Record Keras's transposed convolutions, TensorFlow's pooling, and both in 1-D and 3-D.

The files beside this one are from TensorFlow 2.22 and Keras 3.16, as is `segmenter.npz`, which
`examples/port_keras.py` writes.
"""

import argparse
import itertools
import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from record_tensorflow import Rng, draw, tf  # importing it first turns oneDNN off

# The op's name, its attributes, its tensors, and the TensorFlow function of those tensors.
Case = tuple[str, dict[str, Any], dict[str, Any], Callable[..., Any]]


def noise(rng: Rng, *shape: int) -> Any:
    return rng.standard_normal(shape).astype(np.float32)


def pool_cases(rng: Rng) -> Iterator[Case]:
    for op, padding in itertools.product(("max_pool2d", "avg_pool2d"), ("SAME", "VALID")):
        grid = [([7, 6], [k, k], [s, s]) for k, s in itertools.product((1, 2, 3, 4), (1, 2, 3))]
        for _ in range(20):
            ksize = draw(rng, 1, 6, 2)
            least = ksize if padding == "VALID" else [1, 1]
            grid.append(([n + int(rng.integers(8)) for n in least], ksize, draw(rng, 1, 4, 2)))
        for number, (sides, ksize, strides) in enumerate(grid):
            attrs = {"ksize": ksize, "strides": strides, "padding": padding}
            x = noise(rng, 2, *sides, 2) - 2  # mostly negative, so that zero padding would win
            x = x.round() if number % 3 == 0 else x  # ties decide where a gradient goes
            yield op, attrs, {"input": x}, lambda x, op=op, a=attrs: getattr(tf.nn, op)(x, **a)


def transpose_cases(rng: Rng) -> Iterator[Case]:
    def tensors(sides: list[int], kernel: list[int]) -> dict[str, Any]:
        return {"input": noise(rng, 2, *sides, 3), "filter": noise(rng, *kernel, 2, 3)}

    steps = [([1, 1], [1, 1]), ([2, 2], [1, 1]), ([3, 2], [1, 1]), ([1, 1], [2, 3])]
    for padding, (strides, dilations), taps in itertools.product(
        ("SAME", "VALID"), steps, (1, 2, 3, 4)
    ):
        attrs = {"strides": strides, "padding": padding, "dilations": dilations}

        def keras_sized(x: Any, w: Any, a: Any = attrs) -> Any:
            rule = a["padding"].lower()
            return tf.keras.ops.conv_transpose(
                x, w, a["strides"], rule, dilation_rate=a["dilations"]
            )

        # The plain CPU kernels lack dilation.
        run = tf.function(keras_sized, jit_compile=True) if max(dilations) > 1 else keras_sized
        yield "conv2d_transpose", attrs, tensors(draw(rng, 1, 5, 2), [taps, taps + 1]), run
    for number in range(30):
        padding, kernel, strides = (
            ("SAME", "VALID")[number % 2],
            *(draw(rng, 1, 4, 2) for _ in "ks"),
        )
        shape = [2, *(k + int(rng.integers(8)) for k in kernel), 2]
        sides = tf.nn.conv2d(tf.zeros(shape), tf.zeros([*kernel, 2, 3]), strides, padding).shape[
            1:3
        ]
        attrs = {"output_size": shape, "strides": strides, "padding": padding}
        yield (
            "conv2d_transpose",
            attrs,
            tensors(list(sides), kernel),
            lambda x, w, a=attrs: tf.nn.conv2d_transpose(x, w, *a.values()),
        )


def other_rank_cases(rng: Rng) -> Iterator[Case]:
    """Signals and volumes, and pools with dilation or explicit padding."""
    for number in range(48):
        rank, padding = (1, 3)[number % 2], ("SAME", "VALID")[number // 2 % 2]
        taps, strides = draw(rng, 1, 4, rank), draw(rng, 1, 3, rank)
        shape = [2, *(k + int(rng.integers(5)) for k in taps), 2]
        attrs = {"strides": [1, *strides, 1], "padding": padding}
        x, w = noise(rng, *shape), noise(rng, *taps, 2, 3)
        conv, back = (getattr(tf.nn, f"conv{rank}d{kind}") for kind in ("", "_transpose"))
        steps = tuple(attrs.values())
        yield (
            f"conv{rank}d",
            attrs,
            {"input": x, "filter": w},
            lambda x, w, f=conv, s=steps: f(x, w, *s),
        )
        tensors = {"input": noise(rng, *conv(x, w, *steps).shape), "filter": w}
        rest = (shape, *steps)
        yield (
            f"conv{rank}d_transpose",
            attrs | {"output_size": shape},
            tensors,
            lambda x, w, f=back, r=rest: f(x, w, *r),
        )
        for op in (f"max_pool{rank}d", f"avg_pool{rank}d"):
            pool = partial(getattr(tf.nn, op), ksize=taps, strides=strides, padding=padding)
            yield op, pool.keywords, {"input": x - 2}, pool
    for taps, stride, dilation in itertools.product((2, 3), (1, 2), (1, 3)):
        if min(stride, dilation) == 1:
            causal = partial(
                tf.keras.ops.conv, strides=stride, padding="valid", dilation_rate=dilation
            )
            front = [[0, 0], [(taps - 1) * dilation, 0], [0, 0]]  # as Keras's Conv1D pads
            attrs = {"strides": stride, "padding": "CAUSAL", "dilations": dilation}
            tensors = {"input": noise(rng, 2, 9, 2), "filter": noise(rng, taps, 2, 3)}
            yield "conv1d", attrs, tensors, lambda x, w, f=causal, p=front: f(tf.pad(x, p), w)
    # TensorFlow has no dilated pools with SAME.
    for rank, kind in itertools.product((1, 2, 3), ("max", "avg")):
        taps, dilations = draw(rng, 2, 3, rank), draw(rng, 2, 3, rank)
        pool = partial(
            tf.nn.pool, window_shape=taps, pooling_type=kind.upper(), dilations=dilations
        )
        attrs = {"ksize": taps, "strides": 1, "padding": "VALID", "dilations": dilations}
        yield f"{kind}_pool{rank}d", attrs, {"input": noise(rng, 1, *[9] * rank, 2)}, pool
    for _ in range(6):
        pairs = [[0, 0], draw(rng, 0, 2, 2), draw(rng, 0, 2, 2), [0, 0]]
        attrs = {
            "ksize": 4,
            "strides": 2,
            "padding": "EXPLICIT",
            "explicit_paddings": np.ravel(pairs).tolist(),
        }
        pool = partial(tf.nn.max_pool2d, ksize=4, strides=2, padding=pairs)
        yield "max_pool2d", attrs, {"input": noise(rng, 1, 6, 7, 2) - 2}, pool


def record(cases: Iterator[Case], rng: Rng, path: Path) -> None:
    index, store = [], {}
    for number, (op, attrs, arrays, function) in enumerate(cases):
        inputs = [tf.constant(array) for array in arrays.values()]
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            output = function(*inputs)
        upstream = noise(rng, *output.shape)
        gradients = tape.gradient(output, inputs, tf.constant(upstream))
        results = {f"grad_{name}": grad for name, grad in zip(arrays, gradients, strict=True)}
        results |= arrays | {"output": output, "grad_output": upstream}
        index.append({"id": f"{number:03d}_{op}", "op": op, "attrs": attrs})
        store |= {f"{index[-1]['id']}/{name}": np.array(value) for name, value in results.items()}
    np.savez_compressed(path, index=json.dumps(index), **store)
    print(f"{path.name}: {len(index)} cases")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(__file__).parent)
    out, rng = parser.parse_args().out, np.random.default_rng(1)
    record(pool_cases(rng), rng, out / "pool.npz")
    record(transpose_cases(rng), rng, out / "conv2d_transpose.npz")
    record(other_rank_cases(rng), rng, out / "windows.npz")


if __name__ == "__main__":
    main()
