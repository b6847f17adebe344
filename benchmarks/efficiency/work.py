"""What a kernel is asked to do, and the least time that this takes."""

from collections.abc import Callable
from dataclasses import dataclass

import torch

import tilenpu
from tilenpu._targets.timing_figures import timing_of

LAUNCH_MICROSECONDS = 4
LANES = 64
PRODUCTS_A_CYCLE = 16**3


@dataclass(frozen=True)
class Work:
    launch: Callable[..., object]
    """Takes the compiler's options."""
    inputs: list[torch.Tensor]
    """What must be read."""
    outputs: list[tuple[torch.Tensor, torch.Tensor]]
    """What must be written, each with its right value."""
    operations: int = 0
    """On single elements, as the formula has them, counting conversions."""
    products: int = 0
    """Multiplications in dots of 16-bit elements. Those of bytes count half."""
    tolerance: float | None = None
    """Relative and absolute, if sums round more than the outputs' type does."""


def least_microseconds(work: Work, chip: str) -> float:
    """From the work and the chip's peak rates alone, whatever code the compiler makes."""
    target = tilenpu.Target.of(chip)
    timing = timing_of(target)
    read = sum(each.nbytes for each in work.inputs)
    written = sum(each.nbytes for each, _ in work.outputs)
    cycles = max(
        read / timing.memory.hbm_rate,
        (read + written) / timing.memory.l2_rate,
        work.operations / (LANES * target.vector_cores),
        work.products / (PRODUCTS_A_CYCLE * target.cube_cores),
    )
    return LAUNCH_MICROSECONDS + cycles / timing.megahertz


def halves(*shape: int, scale: float = 1) -> torch.Tensor:
    return (torch.randn(*shape) * scale).bfloat16()
