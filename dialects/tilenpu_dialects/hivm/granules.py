"""The units in which every Ascend core addresses its on-chip memories."""

BLOCK_BYTES = 32
"""Vector instructions and DMA address on-chip memory in blocks of this size."""
BLOCK_BITS = 8 * BLOCK_BYTES
FRACTAL_ROWS = 16
"""The cube works on fractals: so many rows, each of one block."""


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple
