"""Fuses work on tiles into vector functions, for a chip with vector registers."""

from tilenpu_dialects.mlir import ir


def executes(op: ir.OpView) -> bool:
    """Whether a vector function can hold the op. Only those who ask load the `ave` dialect."""
    from tilenpu._passes.to_ave import instructions

    return instructions.executes(op)
