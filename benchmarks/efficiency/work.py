"""What a kernel is asked to do."""

from collections.abc import Callable
from dataclasses import dataclass

import torch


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


def halves(*shape: int, scale: float = 1) -> torch.Tensor:
    return (torch.randn(*shape) * scale).bfloat16()
