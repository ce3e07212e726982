"""The examples, on files as users have them."""

import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

EXAMPLES = Path(__file__).parent.parent / "examples"
LEFT = np.arange(48) < 20  # the picture has one edge
TRUTH = np.tile(LEFT, (32, 1))


@pytest.fixture
def run(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(EXAMPLES)

    def main(example, *arguments):
        monkeypatch.setattr(sys, "argv", [example, *map(str, arguments), "--out", str(tmp_path)])
        __import__(example).main()

    return main


def save(levels, kind, path):
    image = Image.fromarray(levels.astype(np.uint8))
    exif = Image.Exif()
    if kind == "16-bit":
        image = Image.fromarray(levels.astype(np.uint16) * 257)
    elif kind == "rotated":
        image, exif[0x0112] = image.transpose(Image.Transpose.ROTATE_90), 6
    else:
        image = image.convert(kind)
    image.save(path, exif=exif)
    return path


@pytest.mark.parametrize("kind", ["L", "P", "RGB", "RGBA", "16-bit", "rotated"])
def test_refine_mask_finds_the_edge(kind, run, tmp_path):
    photo = save(np.where(TRUTH, 200, 40), kind, tmp_path / "photo.png")
    mask = save(255 * np.tile(np.arange(48) < 23, (32, 1)), kind, tmp_path / "mask.png")
    run("refine_mask", photo, mask)
    refined = np.array(Image.open(tmp_path / "refined_mask.png").convert("L"))
    assert np.array_equal(refined, 255 * TRUTH)


def test_refine_mask_grows_scribbles(run, tmp_path):
    scribbles = np.zeros(TRUTH.shape)
    scribbles[4:28, 9:11], scribbles[4:28, 34:36] = 1, 2
    photo = save(np.where(TRUTH, 200, 40), "RGB", tmp_path / "photo.png")
    run("refine_mask", photo, save(scribbles, "L", tmp_path / "mask.png"), "--scribbles")
    assert np.array_equal(Image.open(tmp_path / "refined_mask.png"), 2 - TRUTH)


def test_train_upsampler(run, tmp_path, capsys):
    run(
        "train_upsampler",
        save(np.where(TRUTH, 200, 40), "L", tmp_path / "photo.png"),
        "--seconds",
        0.2,
    )
    assert "gradcheck passed: True" in capsys.readouterr().out
    assert Image.open(tmp_path / "upsampler.png").width > 3 * 48
