"""What is to be done to each image, and the errors for what cannot be."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from tilenpu.ops._checks import CUBE_TYPES, require, require_type
from tilenpu.ops._images.taps import INTERPOLATIONS

OP = "preprocess_images"
YUV = ("nv12", "nv21")
_FORMATS = ("rgb", "bgr", *YUV)
_FLIPS = ("none", "horizontal", "vertical", "both")
_MOST_ELEMENTS = 2**31 - 1


class Request(NamedTuple):
    source: str
    target: str
    crop: Sequence[int]
    size: Sequence[int]
    interpolation: str
    antialias: bool
    flip: str
    pad: Sequence[int]
    fill: Sequence[int]
    mean: Sequence[float]
    std: Sequence[float]
    dtype: torch.dtype
    channels_first: bool

    @property
    def channels(self) -> int:
        return len(self.fill)

    @property
    def padded(self) -> tuple[int, int]:
        top, bottom, left, right = self.pad
        return top + self.size[0] + bottom, left + self.size[1] + right

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one result."""
        height, width = self.padded
        if self.target in YUV:
            return height * 3 // 2, width
        if self.channels_first:
            return self.channels, height, width
        return height, width, self.channels


def _require_choice(name: str, value: object, choices: Sequence[str]) -> None:
    require(value in choices, OP, f"{name} is {value!r}, but must be one of {list(choices)}")


def extent_of(images: torch.Tensor, source: str, target: str) -> tuple[int, int, int]:
    """The height, the width and the channels of each image."""
    require(isinstance(images, torch.Tensor), OP, "images must be a tensor")
    require_type(OP, [torch.uint8], images=images)
    _require_choice("source", source, _FORMATS)
    _require_choice("target", target, _FORMATS)
    require(source not in YUV or target not in YUV, OP, "source and target cannot both be YUV")
    shape = list(images.shape)
    if source in YUV:
        fits = len(shape) == 3 and shape[1] % 3 == 0 and shape[2] % 2 == 0
        layout = "[batch, height * 3 / 2, width], with an even height and width"
    else:
        fits = len(shape) == 4 and (1 <= shape[3] <= 4 if source == target else shape[3] == 3)
        layout = f"[batch, height, width, {'1 to 4 channels' if source == target else 3}]"
    require(fits, OP, f"images is {shape}, but {source} must be {layout}")
    require(0 < math.prod(shape[1:]) <= _MOST_ELEMENTS, OP, "an image must have 1 byte to 2 GiB")
    return (shape[1] // 3 * 2, shape[2], 3) if source in YUV else (shape[1], shape[2], shape[3])


def integers(name: str, given: Any, default: Sequence[int], meanings: str) -> list[int]:
    if given is None:
        return list(default)
    fits = isinstance(given, Sequence) and len(given) == len(default)
    fits = fits and all(hasattr(each, "__index__") for each in given)
    require(fits, OP, f"{name} must be the integers ({meanings})")
    return [int(each) for each in given]


def for_channels(name: str, given: Any, channels: int) -> list[float]:
    values = list(given) if isinstance(given, Sequence) else [given] * channels
    fits = len(values) == channels and all(isinstance(each, int | float) for each in values)
    fits = fits and all(abs(each) < math.inf for each in values)
    require(fits, OP, f"{name} must be a finite number, or one for each of {channels} channels")
    return [float(each) for each in values]


def verify(request: Request, height: int, width: int) -> None:
    _require_choice("interpolation", request.interpolation, INTERPOLATIONS)
    _require_choice("flip", request.flip, _FLIPS)
    is_filter = request.interpolation != "nearest"
    require(is_filter or not request.antialias, OP, "antialias needs bilinear or bicubic")
    top, left, rows, columns = request.crop
    is_inside = 0 <= top < top + rows <= height and 0 <= left < left + columns <= width
    require(is_inside, OP, f"crop {request.crop} is empty, or not within {height} x {width}")
    require(min(request.size) > 0, OP, f"size {request.size} must be positive")
    cut = [min(side, 0) for side in request.pad]
    keeps_some = request.size[0] + sum(cut[:2]) > 0 and request.size[1] + sum(cut[2:]) > 0
    require(keeps_some, OP, f"pad {request.pad} leaves nothing of the image")
    require(math.prod(request.shape) <= _MOST_ELEMENTS, OP, "a result has 2**31 elements or more")
    require(all(request.std), OP, "std must not be 0")
    types = [*CUBE_TYPES] if request.mean else [torch.uint8, *CUBE_TYPES]
    require(request.dtype in types, OP, f"dtype is {request.dtype}, but must be one of {types}")
    if request.target in YUV:
        is_plain = request.dtype == torch.uint8 and not request.channels_first
        require(is_plain, OP, f"{request.target} is uint8, with no mean, std or channels_first")
        is_even = not any(each % 2 for each in (*request.size, *request.pad))
        require(is_even, OP, f"{request.target} needs an even size and pad")
