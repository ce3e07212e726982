"""The Keras network that `port_segmenter.py` ports. Records its weights, results and gradients.

This file needs TensorFlow and not PyTorch.
"""

import argparse
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers

CLASSES = 5
SIZES = [(32, 48), (33, 45), (38, 31)]


class Segmenter(keras.Model):
    def __init__(self) -> None:
        super().__init__()
        same = {"padding": "same", "activation": "relu", "bias_initializer": "random_normal"}
        self.stem = layers.Conv2D(8, 3, strides=2, name="stem", **same)
        self.depthwise = layers.DepthwiseConv2D(5, 2, depth_multiplier=2, name="depthwise", **same)
        self.shrink = layers.MaxPooling2D(3, strides=2, padding="same")
        self.atrous = layers.Conv2D(12, 3, dilation_rate=2, name="atrous", **same)
        self.smooth = layers.AveragePooling2D(3, strides=1, padding="same")
        self.up = layers.Conv2DTranspose(8, 3, strides=2, name="up", **same)
        self.crop = layers.Cropping2D(((0, 1), (1, 0)))
        self.head = layers.Conv2DTranspose(CLASSES, 4, strides=2, padding="same", name="head")

    def call(self, images: tf.Tensor) -> tf.Tensor:
        skip = self.stem(images)
        x = self.smooth(self.atrous(self.shrink(self.depthwise(skip))))
        x = tf.image.resize(self.crop(self.up(x)), skip.shape[1:3])
        logits = self.head(tf.concat([x, skip], axis=-1))
        return logits[:, : images.shape[1], : images.shape[2]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the .npz file to write")
    out = parser.parse_args().out
    keras.utils.set_random_seed(1)
    rng, model, record = np.random.default_rng(1), Segmenter(), {}
    loss_of = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    for height, width in SIZES:
        images = rng.integers(0, 256, (2, height, width, 3), np.uint8)
        labels = rng.integers(0, CLASSES, (2, height, width), np.uint8)
        with tf.GradientTape() as tape:
            logits = model(tf.constant(images / 127.5 - 1, tf.float32))
            loss = loss_of(labels, logits)
        case = {"images": images, "labels": labels, "logits": logits}
        for weight, gradient in zip(model.weights, tape.gradient(loss, model.weights), strict=True):
            name = ".".join(weight.path.split("/")[-2:])
            record[f"weights/{name}"], case[name] = weight, gradient
        record |= {f"{height}x{width}/{name}": value for name, value in case.items()}
    np.savez_compressed(out, **{name: np.array(value) for name, value in record.items()})


if __name__ == "__main__":
    main()
