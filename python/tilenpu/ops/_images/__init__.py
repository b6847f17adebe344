"""Pre-processing of images, the counterpart of DVPP."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from triton import cdiv

from tilenpu._simulator import current_target
from tilenpu.ops._checks import require
from tilenpu.ops._images.plan import plan
from tilenpu.ops._images.request import OP, Request, extent_of, for_channels, integers, verify
from tilenpu.ops._kernels import images as kernels
from tilenpu.ops._launch import launch


def preprocess_images(
    images: Tensor,
    *,
    source: str = "rgb",
    target: str = "rgb",
    crop: Sequence[int] | None = None,
    size: Sequence[int] | None = None,
    interpolation: str = "bilinear",
    antialias: bool = False,
    flip: str = "none",
    pad: Sequence[int] | None = None,
    fill: int | Sequence[int] = 0,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    dtype: torch.dtype | None = None,
    channels_first: bool = False,
) -> Tensor:
    """Crops, resizes, flips, pads and normalises a batch of uint8, in that order, in one kernel."""
    height, width, channels = extent_of(images, source, target)
    crop = integers("crop", crop, (0, 0, height, width), "top, left, height, width")
    size = integers("size", size, crop[2:], "height, width")
    pad = integers("pad", pad, (0, 0, 0, 0), "top, bottom, left, right")
    colour = for_channels("fill", fill, channels)
    require(all(0 <= each <= 255 and each % 1 == 0 for each in colour), OP, "fill must be bytes")
    normalises = mean is not None or std is not None
    request = Request(
        *(source, target, crop, size, interpolation, bool(antialias), flip, pad),
        [int(each) for each in colour],
        for_channels("mean", 0 if mean is None else mean, channels) if normalises else [],
        for_channels("std", 1 if std is None else std, channels) if normalises else [],
        dtype or (torch.float32 if normalises else torch.uint8),
        bool(channels_first),
    )
    verify(request, height, width)
    return _preprocess(images, *request)


@torch.library.custom_op(
    "tilenpu::preprocess_images",
    mutates_args=(),
    schema="(Tensor images, str source, str target, int[] crop, int[] size, str interpolation,"
    " bool antialias, str flip, int[] pad, int[] fill, float[] mean, float[] std,"
    " ScalarType dtype, bool channels_first) -> Tensor",
)
def _preprocess(images: Tensor, *fields: Any) -> Tensor:
    request = Request._make(tuple(each) if isinstance(each, list) else each for each in fields)
    out = _result(images, *request)
    height, width, _ = extent_of(images, request.source, request.target)
    least_programs = cdiv(4 * current_target().vector_cores, max(len(images), 1))
    programs, arguments = plan(request, height, width, least_programs)
    # The kernel reads U and V as one 16-bit element.
    images = images.clone() if images.storage_offset() % 2 else images
    sizes = math.prod(images.shape[1:]), math.prod(request.shape)
    launch(
        kernels.preprocess, (len(images), programs), images.contiguous(), out, *sizes, **arguments
    )
    return out


@_preprocess.register_fake
def _result(images: Tensor, *fields: Any) -> Tensor:
    request = Request(*fields)
    return images.new_empty((images.shape[0], *request.shape), dtype=request.dtype)
