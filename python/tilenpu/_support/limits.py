"""The most that tilenpu takes. docs/limits.md has a row for each, which a test compares."""

_GIB = 2**30

SOURCE_BYTES = 2 * _GIB
"""MLIR text, or an ONNX file."""
SAVED_PROGRAM_BYTES = 64 * _GIB
CHIP_FILE_BYTES = 64 * 2**10
NESTING = 100
"""Brackets of any kind inside one another, or aliases defined by one another."""
RANK = 16
"""Of a memref that the simulator is given, whose views have room for so many axes."""
TILE_ELEMENTS = 2**27
GRID_PROGRAMS = 2**31 - 1
WORKSPACE_BYTES = 32 * _GIB
"""For all the blocks of a launch together. The smallest chip has no more memory."""


def in_gib(limit: int) -> str:
    return f"{limit / _GIB:g} GiB"
