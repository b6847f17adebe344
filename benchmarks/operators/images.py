"""Calls of `preprocess_images`, each compared with OpenCV or Pillow.

A resize need read only the rows that it uses, and convert only the pixels that it uses.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import cv2
import numpy as np
import torch
from benchmarks.operators.cases import Case, Shrink
from PIL import Image

from tilenpu import ops

MEAN, STD = (123.7, 116.3, 103.5), (58.4, 57.1, 57.4)
FOR_A_MODEL = {"mean": MEAN, "std": STD, "dtype": torch.float16, "channels_first": True}

# Operations for each element, or for each pixel of a conversion.
BILINEAR = 14  # four conversions, three blends of three, and a rounding
NORM = 3
FROM_YUV = 25  # six conversions, nine products and sums, three offsets and seven bounds
TO_YUV = 14  # three conversions, and seven for each Y, U and V

CASES: list[Callable[[Shrink], Case]] = []


def case(make: Callable[[Shrink], Case]) -> Callable[[Shrink], Case]:
    CASES.append(make)
    return make


def _case(
    shape: tuple[int, ...], theirs: Any, operations: int, rows: int | None = None, **steps: Any
) -> Case:
    """`operations` and `rows` are for one image."""
    images = torch.randint(256, shape, dtype=torch.uint8)
    expected = torch.from_numpy(np.stack([theirs(image) for image in images.numpy()]))
    if "mean" in steps:
        expected = ((expected - torch.tensor(MEAN)) / torch.tensor(STD)).permute(0, 3, 1, 2)
    call = partial(ops.preprocess_images, images, **steps)
    read = [images[:, :rows, : steps["crop"][3]] if "crop" in steps else images[:, :rows]]
    return Case(lambda: call, read, [expected], len(images) * operations, integer_tolerance=1)


def _from_nv12(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(image, cv2.COLOR_YUV2RGB_NV12)


@case
def crop_and_pad(shrink: Shrink) -> Case:
    """Crop 8 of 1080p to 900 x 1,600, and pad by 32"""

    def theirs(image: np.ndarray) -> np.ndarray:
        return np.pad(image[90:990, 160:1760], [(32, 32), (32, 32), (0, 0)])

    shape = shrink(8), 1080, 1920, 3
    return _case(shape, theirs, 0, 900, crop=(90, 160, 900, 1600), pad=(32,) * 4)


@case
def flip_rows(shrink: Shrink) -> Case:
    """Flip 8 of 1080p vertically"""
    return _case((shrink(8), 1080, 1920, 3), lambda x: cv2.flip(x, 0), 0, flip="vertical")


@case
def flip_columns(shrink: Shrink) -> Case:
    """Flip 8 of 1080p horizontally"""
    return _case((shrink(8), 1080, 1920, 3), lambda x: cv2.flip(x, 1), 0, flip="horizontal")


@case
def normalise(shrink: Shrink) -> Case:
    """128 of 224 x 224, for a model"""
    return _case((shrink(128), 224, 224, 3), lambda x: x, 224 * 224 * 3 * (1 + NORM), **FOR_A_MODEL)


@case
def nearest(shrink: Shrink) -> Case:
    """Nearest, 16 of 1080p to 224 x 224"""
    theirs = partial(cv2.resize, dsize=(224, 224), interpolation=cv2.INTER_NEAREST)
    shape = shrink(16), 1080, 1920, 3
    return _case(shape, theirs, 0, 224, size=(224, 224), interpolation="nearest")


@case
def bilinear_frames(shrink: Shrink) -> Case:
    """Bilinear, 16 of 1080p to 224 x 224, for a model"""
    theirs, operations = partial(cv2.resize, dsize=(224, 224)), 224 * 224 * 3 * (BILINEAR + NORM)
    shape = shrink(16), 1080, 1920, 3
    return _case(shape, theirs, operations, 448, size=(224, 224), **FOR_A_MODEL)


@case
def bilinear_photos(shrink: Shrink) -> Case:
    """Bilinear, 64 of 375 x 500 to 224 x 224, for a model"""
    theirs, operations = partial(cv2.resize, dsize=(224, 224)), 224 * 224 * 3 * (BILINEAR + NORM)
    return _case((shrink(64), 375, 500, 3), theirs, operations, size=(224, 224), **FOR_A_MODEL)


@case
def letterbox(shrink: Shrink) -> Case:
    """Bilinear, 16 of 1080p to 360 x 640, padded to a square, for a model"""

    def theirs(image: np.ndarray) -> np.ndarray:
        return np.pad(cv2.resize(image, (640, 360)), [(140, 140), (0, 0), (0, 0)])

    steps = {"size": (360, 640), "pad": (140, 140, 0, 0), **FOR_A_MODEL}
    operations = 360 * 640 * 3 * (BILINEAR + NORM)
    return _case((shrink(16), 1080, 1920, 3), theirs, operations, 720, **steps)


@case
def antialias(shrink: Shrink) -> Case:
    """Bilinear with antialiasing, 64 of 375 x 500 to 224 x 224, for a model"""

    def theirs(image: np.ndarray) -> np.ndarray:
        return np.asarray(Image.fromarray(image).resize((224, 224), Image.Resampling.BILINEAR))

    # A pass converts its source, and has a product and a sum for each use of it, of which are two.
    operations = 3 * (5 * 375 * 500 + 5 * 375 * 224 + 224 * 224 * (1 + NORM))
    steps = {"size": (224, 224), "antialias": True, **FOR_A_MODEL}
    return _case((shrink(64), 375, 500, 3), theirs, operations, **steps)


@case
def from_nv12(shrink: Shrink) -> Case:
    """NV12 to RGB, 4 of 1080p"""
    return _case((shrink(4), 1620, 1920), _from_nv12, 1080 * 1920 * FROM_YUV, source="nv12")


@case
def to_nv12(shrink: Shrink) -> Case:
    """RGB to NV12, 4 of 1080p"""

    def theirs(image: np.ndarray) -> np.ndarray:
        planar = cv2.cvtColor(image, cv2.COLOR_RGB2YUV_I420)
        return np.concatenate([planar[:1080], planar[1080:].reshape(2, -1).T.reshape(540, -1)])

    return _case((shrink(4), 1080, 1920, 3), theirs, 1080 * 1920 * TO_YUV, target="nv12")


@case
def bilinear_nv12(shrink: Shrink) -> Case:
    """Bilinear, 16 of 1080p in NV12 to 224 x 224, for a model"""

    def theirs(image: np.ndarray) -> np.ndarray:
        return cv2.resize(_from_nv12(image), (224, 224))

    operations = 224 * 224 * (4 * FROM_YUV + 3 * (BILINEAR + NORM))
    steps = {"source": "nv12", "size": (224, 224), **FOR_A_MODEL}
    return _case((shrink(16), 1620, 1920), theirs, operations, 448 + 336, **steps)
