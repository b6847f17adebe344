"""The types of Ascend C for those of MLIR, and their literals."""

from __future__ import annotations

import math

import numpy as np

from tilenpu._ir.dtypes import NAMES, dtype_of
from tilenpu_dialects.hivm.granules import BLOCK_BITS
from tilenpu_dialects.hivm.scratch import BLOCKS_PER_REPEAT

FLOATS = {"f16": "half", "bf16": "bfloat16_t", "f32": "float"}
"""The 910B only moves other floats, so they are held as integers of their width."""


def is_known(element: str) -> bool:
    return element in NAMES


def bits_of(element: str) -> int:
    if element == "index":
        return 64
    return 8 if element.startswith("f8") else int(element.lstrip("bfsui"))


def per_block(element: str) -> int:
    return BLOCK_BITS // bits_of(element)


def per_repeat(element: str) -> int:
    return BLOCKS_PER_REPEAT * per_block(element)


def c_type(element: str) -> str:
    if element == "i1":
        return "bool"
    return FLOATS.get(element) or f"{'u' * element.startswith('u')}int{bits_of(element)}_t"


def bits_in(number: float, element: str) -> int:
    """A constant's bits, as a signed integer."""
    return int.from_bytes(
        np.array(number).astype(dtype_of(element)).tobytes(), "little", signed=True
    )


def float_literal(number: float, element: str) -> str:
    if not math.isfinite(number):
        width = bits_of(element)
        return (
            f"bitCast<{c_type(element)}>(uint{width}_t({bits_in(number, element) % 2**width:#x}))"
        )
    return from_float(f"{np.float32(number)!s}f", element)


def to_float(text: str, element: str) -> str:
    """The scalar unit computes in f32 alone."""
    return {"f32": text, "f16": f"float({text})", "bf16": f"fromBf16({text})"}[element]


def from_float(text: str, element: str) -> str:
    return {"f32": text, "f16": f"half({text})", "bf16": f"toBf16({text})"}[element]
