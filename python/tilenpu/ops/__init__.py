"""Operators for torch tensors, written in Triton, which run on the simulated device."""

from tilenpu.ops._attention import attention
from tilenpu.ops._products import matmul

__all__ = ["attention", "matmul"]
