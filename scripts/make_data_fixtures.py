#!/usr/bin/env python3
"""Writes what Pillow, torchvision and fastai make of one small synthetic picture.

The data crate's tests compare its decoding, resampling and augmentation with these files.
"""

from pathlib import Path
from typing import Any

import numpy
import torch
from PIL import Image
from torchvision.transforms import InterpolationMode, autoaugment  # type: ignore[import-untyped]

FOLDER = Path(__file__).parent.parent / "crates/tapetum-data/tests/fixtures"
WIDTH, HEIGHT = 30, 22
BILINEAR = Image.Resampling.BILINEAR

OPERATIONS = {
    "ShearX": 0.23,
    "ShearY": -0.17,
    "TranslateX": 7,
    "TranslateY": -5,
    "Rotate": 23,
    "Brightness": 0.6,
    "Color": -0.7,
    "Contrast": 0.8,
    "Sharpness": 0.9,
    "Posterize": 4,
    "Solarize": 113.3,
    "AutoContrast": 0,
    "Equalize": 0,
    "Invert": 0,
}


def picture() -> Image.Image:
    """Blobs of colour with grain on top, short of the full range so that stretching it shows."""
    random = numpy.random.default_rng(0)
    blobs = Image.fromarray(random.integers(20, 200, (4, 5, 3), dtype=numpy.uint8))
    grain = random.integers(0, 32, (HEIGHT, WIDTH, 3), dtype=numpy.uint8)
    return Image.fromarray(numpy.asarray(blobs.resize((WIDTH, HEIGHT), BILINEAR)) + grain)


def resampled(image: Image.Image) -> dict[str, Image.Image]:
    padded = Image.new("RGB", (16, 16), "white")
    padded.paste(image.resize((16, 12), BILINEAR), (0, 2))
    return {
        "crop": image.crop((4, 0, 26, 22)).resize((16, 16), BILINEAR),
        "pad": padded,
        "squish": image.resize((7, 31), BILINEAR),
        "grey": image.convert("L"),
    }


def operated(image: Image.Image) -> dict[str, Image.Image]:
    return {
        name.lower(): autoaugment._apply_op(image, name, magnitude, InterpolationMode.NEAREST, None)
        for name, magnitude in OPERATIONS.items()
    }


def augmented(image: Image.Image) -> dict[str, Image.Image]:
    # fastai decorates with torch.jit.script, which newer PyTorch lacks.
    vars(torch.jit).setdefault("script", lambda function: function)
    from fastai.vision.augment import TensorImage  # type: ignore[import-untyped]

    def batch() -> Any:
        return TensorImage(torch.tensor(numpy.asarray(image)).permute(2, 0, 1)[None] / 255)

    results = {
        "fastai-rotate": batch().rotate(draw=9.0, p=1.0, pad_mode="reflection"),
        "fastai-zoom": batch().zoom(draw=1.1, draw_x=0.5, draw_y=0.5, p=1.0),
        "fastai-warp": batch().warp(draw_x=0.15, draw_y=-0.1, p=1.0),
        "fastai-lighting": batch().brightness(draw=0.58, p=1.0).contrast(draw=1.2, p=1.0),
    }
    return {
        name: Image.fromarray((result[0].permute(1, 2, 0) * 255).round().byte().numpy())
        for name, result in results.items()
    }


def encoded(image: Image.Image) -> dict[str, Image.Image]:
    """Writes kinds of file that the tests cannot encode, and gives what Pillow reads back."""
    files: dict[str, tuple[Image.Image, dict[str, Any]]] = {
        "progressive.jpg": (image, {"quality": 90, "progressive": True}),
        "cmyk.jpg": (image.convert("CMYK"), {"quality": 90}),
        "luma.jpg": (image.convert("L"), {"quality": 90}),
        "palette.tif": (image.quantize(200), {}),
        "ycbcr.tif": (image.convert("YCbCr"), {"compression": "jpeg"}),
    }
    for name, (contents, options) in files.items():
        contents.save(FOLDER / name, **options)
    return {Path(name).stem: Image.open(FOLDER / name).convert("RGB") for name in files}


def policy_steps(policy: Any) -> str:
    """One line for each step: its operation, probability and magnitude on the picture."""
    augment = autoaugment.AutoAugment(policy)
    space = augment._augmentation_space(10, (HEIGHT, WIDTH))
    return "".join(
        f"{name} {probability} {0 if level is None else float(space[name][0][level]):.3f}\n"
        for pair in augment.policies
        for name, probability, level in pair
    )


def main() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    image = picture()
    images = {"picture": image} | resampled(image) | operated(image) | augmented(image) | encoded(image)
    for name, result in images.items():
        result.save(FOLDER / f"{name}.png", optimize=True)
    (FOLDER / "cifar10.txt").write_text(policy_steps(autoaugment.AutoAugmentPolicy.CIFAR10))
    (FOLDER / "imagenet.txt").write_text(policy_steps(autoaugment.AutoAugmentPolicy.IMAGENET))


if __name__ == "__main__":
    main()
