"""Which pixels of the source, along one axis, make each pixel of a result."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]

_RADII = {"bilinear": 1, "bicubic": 2}
INTERPOLATIONS = ("nearest", *_RADII)


@dataclass(frozen=True)
class Taps:
    """Pixel `i` is the sum over `t` of `weights[t, i]` times the source's pixel `first[i] + t`."""

    first: Array
    weights: Array

    def __len__(self) -> int:
        return len(self.first)

    def __getitem__(self, part: slice) -> Taps:
        return Taps(self.first[part], self.weights[:, part])

    @property
    def count(self) -> int:
        return len(self.weights)

    @property
    def is_copy(self) -> bool:
        return self.count == 1 and bool((np.diff(self.first) == 1).all())


def resampling(start: int, length: int, size: int, interpolation: str, antialias: bool) -> Taps:
    """From `length` pixels at `start` to `size`, as in Pillow with `antialias`, or in OpenCV."""
    if interpolation == "nearest" or size == length:
        nearest = (np.arange(size) * (1 / (size / length))).astype(np.int64)
        return Taps(start + np.minimum(nearest, length - 1), np.ones((1, size)))
    centres = (np.arange(size) + 0.5) * (length / size) - 0.5
    stretch = max(length / size, 1) if antialias else 1
    radius = _RADII[interpolation] * stretch
    pixels = (
        np.floor(centres - radius).astype(np.int64)
        + 1
        + np.arange(np.ceil(2 * radius), dtype=np.int64)[:, None]
    )
    weights = _filter(abs(pixels - centres) / stretch, interpolation, -0.5 if antialias else -0.75)
    if antialias:  # Pillow leaves out what is beyond the edge, and OpenCV repeats the edge
        weights *= (pixels >= 0) & (pixels < length)
    count = min(len(pixels), length)
    first, inside = pixels[0].clip(0, length - count), np.zeros((count, size))
    np.add.at(inside, (pixels.clip(0, length - 1) - first, np.arange(size)), weights)
    return Taps(start + first, inside / inside.sum(0))


def _filter(distance: Array, interpolation: str, a: float) -> Array:
    if interpolation == "bilinear":
        return np.asarray(np.maximum(1 - distance, 0))
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * a
    return np.asarray(np.select([distance < 1, distance < 2], [near, far]))
