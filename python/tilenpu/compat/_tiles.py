"""Builds stock Triton ops from inside a builtin, where Python's operators are not available."""

import inspect
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import triton.language as tl
from triton import knobs
from triton.language import core


class _Interpreting:
    """Stands in for Triton's code generator."""

    @staticmethod
    def call_JitFunction(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        return function(*args, **kwargs)


def builtin(function: Callable[..., Any]) -> Any:
    """As Triton's, but it also runs in its interpreter, which serves only Triton's own modules."""
    compiled = core.builtin(function)
    takes_generator = "_generator" in inspect.signature(function).parameters

    @wraps(compiled)
    def call(*args: Any, **kwargs: Any) -> Any:
        if not knobs.runtime.interpret:
            return compiled(*args, **kwargs)
        from triton.runtime.interpreter import interpreter_semantic

        helpers = {"_generator": _Interpreting} if takes_generator else {}
        return function(*args, **kwargs | helpers | {"_semantic": interpreter_semantic})

    return call


def plain(value: Any) -> Any:
    """The value without constexpr wrappers, and with Triton's tuples as lists."""
    if isinstance(value, tl.constexpr):
        return plain(value.value)
    if isinstance(value, tl.tuple | tuple | list):
        return [plain(item) for item in value]
    return value


class Tiles:
    """Index arithmetic on tiles of a kernel that is being built."""

    def __init__(self, semantic: Any) -> None:
        self.semantic = semantic

    def add(self, left: Any, right: Any) -> tl.tensor:
        return self.semantic.add(left, right, sanitize_overflow=False)

    def subtract(self, left: Any, right: Any) -> tl.tensor:
        return self.semantic.sub(left, right, sanitize_overflow=False)

    def multiply(self, left: Any, right: Any) -> tl.tensor:
        return self.semantic.mul(left, right, sanitize_overflow=False)

    def cast(self, value: Any, dtype: tl.dtype) -> tl.tensor:
        return self.semantic.cast(self.semantic.to_tensor(value), dtype)

    def along(self, values: tl.tensor, axis: int, rank: int) -> tl.tensor:
        """A vector, as a tile that varies along one axis and has size 1 along the others."""
        for other in range(rank):
            if other != axis:
                values = self.semantic.expand_dims(values, other)
        return values

    def positions(self, shape: Sequence[int], axis: int, start: Any = 0) -> tl.tensor:
        """start, start + 1... along one axis of a tile of this shape."""
        return self.along(self.add(self.semantic.arange(0, shape[axis]), start), axis, len(shape))

    def within(self, index: tl.tensor, bound: Any) -> tl.tensor:
        """0 <= index < bound."""
        return self.semantic.and_(
            self.semantic.greater_equal(index, self.cast(0, index.dtype)),
            self.semantic.less_than(index, self.semantic.to_tensor(bound)),
        )

    def all_of(self, conditions: Sequence[tl.tensor], shape: Sequence[int]) -> tl.tensor | None:
        """The mask of this shape where every condition holds; None if there is no condition."""
        mask = None
        for condition in conditions:
            condition = self.broadcast(condition, shape)
            mask = condition if mask is None else self.semantic.and_(mask, condition)
        return mask

    def broadcast(self, value: tl.tensor, shape: Sequence[int]) -> tl.tensor:
        return self.semantic.broadcast_impl_shape(value, list(shape))

    def pointers(
        self, base: tl.tensor, indices: Sequence[tl.tensor], strides: Sequence[Any]
    ) -> tl.tensor:
        """base + sum(index * stride), in 64 bits."""
        for index, stride in zip(indices, strides, strict=True):
            base = self.add(base, self.multiply(self.cast(index, tl.int64), stride))
        return base

    def take(self, tile: tl.tensor, index: tl.tensor, axis: int) -> tl.tensor:
        """The tile's slices at `index`, which varies along `axis` only."""
        shape = plain(tile.shape)
        shape[axis] = plain(index.shape)[axis]
        return self.semantic.gather(tile, self.broadcast(index, shape), axis)
