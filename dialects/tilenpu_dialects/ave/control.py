"""The bits of the core's control register that change what `ave` ops compute."""

from __future__ import annotations

import enum


class ControlBit(enum.IntEnum):
    """`hivm.hir.set_ctrl` sets one. A kernel starts with only the last one set."""

    FLOATS_OVERFLOW = 48
    """If it is clear, infinity becomes the largest finite value, and NaN becomes 0."""
    FLOAT8_KEEPS_NAN = 50
    """Even when it saturates."""
    INTEGER_ARITHMETIC_SATURATES = 53
    INTEGERS_WRAP = 59
    """In conversions."""
    OVERRIDES_SATURATION = 60
    """Bits 48 and 59 decide whether a conversion saturates, and its own `sat` does not."""
