"""JPEG files, which Pillow decodes on the host."""

import io
import os
from collections.abc import Sequence

import numpy as np
import torch

from tilenpu._support.errors import ArgumentError, UnsupportedError
from tilenpu.ops._checks import require

File = bytes | str | os.PathLike[str]


def decode_jpeg(files: Sequence[File]) -> torch.Tensor:
    """RGB in [batch, height, width, 3], from paths or contents. All must have one size."""
    is_list = isinstance(files, list | tuple) and files
    require(is_list, "decode_jpeg", "files must be a list of paths or of bytes, and not empty")
    images = [_decode(file, f"files[{k}]") for k, file in enumerate(files)]
    for k, image in enumerate(images):
        sizes = f"files[{k}] is {image.shape[:2]}, but files[0] is {images[0].shape[:2]}"
        require(image.shape == images[0].shape, "decode_jpeg", sizes)
    return torch.from_numpy(np.stack(images))


def _decode(file: File, name: str) -> np.ndarray:
    try:
        from PIL import Image
    except ImportError:
        raise UnsupportedError("decode_jpeg needs Pillow: pip install 'tilenpu[images]'") from None
    is_file = isinstance(file, bytes | str | os.PathLike)
    require(is_file, "decode_jpeg", f"{name} is neither a path nor bytes")
    stream = io.BytesIO(file) if isinstance(file, bytes) else file
    try:
        with Image.open(stream, formats=["JPEG"]) as image:
            return np.asarray(image.convert("RGB"))
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise ArgumentError(f"decode_jpeg: {name} cannot be read as JPEG: {error}") from None
