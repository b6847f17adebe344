"""Errors for the arguments of an operator."""

from collections.abc import Collection, Sequence

import torch

from tilenpu._support.errors import ArgumentError

CUBE_TYPES = (torch.float16, torch.bfloat16, torch.float32)
INDEX_TYPES = (torch.int32, torch.int64)


def require(condition: object, op: str, message: str) -> None:
    if not condition:
        raise ArgumentError(f"{op}: {message}")


def require_type(op: str, allowed: Collection[torch.dtype], **tensors: torch.Tensor | None) -> None:
    """All that are given have one of these types, and the same."""
    given = {name: tensor.dtype for name, tensor in tensors.items() if tensor is not None}
    [(first, dtype), *others] = given.items()
    require(dtype in allowed, op, f"{first} is {dtype}, but must be one of {list(allowed)}")
    for name, other in others:
        require(other == dtype, op, f"{name} is {other}, but {first} is {dtype}")


def require_broadcast(op: str, name: str, x: torch.Tensor, shape: Sequence[int]) -> None:
    sizes = zip(reversed(x.shape), reversed(shape), strict=False)
    fits = x.dim() <= len(shape) and all(size == full or size == 1 for size, full in sizes)
    require(fits, op, f"{name} {list(x.shape)} does not broadcast to {list(shape)}")
