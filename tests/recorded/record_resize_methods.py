"""Record `tf.image.resize` for every method, with its gradient where TensorFlow has one."""

import itertools
import json
from pathlib import Path

import numpy as np
import tensorflow as tf

METHODS = (
    "nearest",
    "bilinear",
    "bicubic",
    "area",
    "lanczos3",
    "lanczos5",
    "gaussian",
    "mitchellcubic",
)
# input height and width, then the output's
FIXED = [
    (4, 5, 4, 5),
    (3, 4, 6, 12),
    (12, 8, 4, 2),
    (1, 1, 3, 2),
    (7, 9, 1, 1),
    (2, 301, 3, 77),
    (45, 1, 200, 2),
]


def main():
    rng = np.random.default_rng(1)
    index, arrays = [], {}
    for method, antialias in itertools.product(METHODS, (False, True)):
        for height, width, *size in FIXED + rng.integers(1, 16, (5, 4)).tolist():
            attrs = {"size": size, "method": method, "antialias": antialias}
            x, dy = (
                np.round(32 * rng.standard_normal((1, *sides, 2), np.float32)) / 32
                for sides in ((height, width), size)
            )
            with tf.GradientTape() as tape:
                tape.watch(images := tf.constant(x))
                y = tf.image.resize(images, **attrs)
            case = {"input": x, "output": y.numpy()}
            if method != "area":
                case |= {
                    "grad_output": dy,
                    "grad_input": tape.gradient(y, images, tf.constant(dy)).numpy(),
                }
            name = f"{len(index):03d}_{method}"
            index.append({"id": name, "attrs": attrs, "tensorflow": tf.__version__})
            arrays |= {f"{name}/{key}": value for key, value in case.items()}
    np.savez_compressed(
        Path(__file__).with_name("resize_methods.npz"), index=json.dumps(index), **arrays
    )


if __name__ == "__main__":
    main()
