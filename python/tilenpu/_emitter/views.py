"""What a memref is in the emitted code: a place in a buffer, with sizes and strides."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tilenpu._emitter.elements import bits_of, per_block
from tilenpu._emitter.numbers import (
    Index,
    both,
    ceil_div,
    dot,
    factor,
    is_multiple,
    product,
)
from tilenpu_dialects.hivm import AddressSpace


@dataclass(frozen=True, eq=False)
class Buffer:
    """It becomes a tensor of Ascend C where it is first used."""

    name: str
    space: AddressSpace
    start: Index
    """In bytes: an address on the chip, or the distance from `pointer`."""
    size: int = 0
    """In bytes, on the chip."""
    pointer: str = ""


@dataclass(frozen=True)
class View:
    buffer: Buffer
    element: str
    offset: Index
    sizes: tuple[Index, ...]
    strides: tuple[Index, ...]

    @property
    def count(self) -> Index:
        return product(self.sizes)

    @property
    def bits(self) -> int:
        return bits_of(self.element)

    @property
    def block(self) -> int:
        """How many of its elements fill 32 bytes."""
        return per_block(self.element)

    @property
    def address(self) -> Index:
        """Of its first byte."""
        offset = self.offset // 8 if self.bits == 1 else self.offset * (self.bits // 8)
        return self.buffer.start + offset

    @property
    def is_aligned(self) -> Index:
        """Whether each row starts a block."""
        aligned = both(is_multiple(self.buffer.start, 32), is_multiple(self.offset, self.block))
        for size, stride in zip(self.sizes[:-1], self.strides, strict=False):
            aligned = aligned if size == 1 else both(aligned, is_multiple(stride, self.block))
        return aligned

    def shaped(self, sizes: Sequence[Index], strides: Sequence[Index] | None = None) -> View:
        """From the same start. It is dense unless it is given strides."""
        steps = dense_strides(sizes) if strides is None else tuple(strides)
        return replace(self, sizes=tuple(sizes), strides=steps)

    def shifted(self, elements: Index) -> View:
        return replace(self, offset=self.offset + elements)

    def at(self, indices: Sequence[Index]) -> View:
        """Without its first axes."""
        rank = len(indices)
        rest = self.shaped(self.sizes[rank:], self.strides[rank:])
        return rest.shifted(dot(indices, self.strides[:rank]))

    def part(self, axis: int, first: Index, size: Index) -> View:
        sizes = list(self.sizes)
        sizes[axis] = size
        return self.shaped(sizes, self.strides).shifted(first * self.strides[axis])

    def permuted(self, order: Sequence[int]) -> View:
        return self.shaped([self.sizes[k] for k in order], [self.strides[k] for k in order])

    def reversed(self, axis: int) -> View:
        strides = [0 - step if k == axis else step for k, step in enumerate(self.strides)]
        return self.shaped(self.sizes, strides).shifted((self.sizes[axis] - 1) * self.strides[axis])

    def repeated(self, sizes: Sequence[Index]) -> View:
        """With its axes of size 1 stretched to these sizes."""
        axes = zip(self.sizes, sizes, self.strides, strict=True)
        return self.shaped(sizes, [0 if own == 1 and to != 1 else step for own, to, step in axes])

    def typed(self, element: str) -> View:
        """The same bytes. Rows must be contiguous and start an element, and are rounded up."""
        old, new = self.bits, bits_of(element)
        if old == new:
            return replace(self, element=element)

        def scaled(number: Index) -> Index:
            return number * (old // new) if old > new else number // (new // old)

        *rows, length = self.sizes
        return View(
            self.buffer,
            element,
            scaled(self.offset),
            (*rows, scaled(length) if old > new else ceil_div(length, new // old)),
            (*map(scaled, self.strides[:-1]), self.strides[-1]),
        )

    def may_round_up(self, unit: int) -> bool:
        """Whether its rows are whole units, or else all that follows it is its buffer's padding."""
        if factor(self.sizes[-1]) % unit == 0:
            return True
        end = self.offset + self.sizes[-1]
        is_last = isinstance(end, int) and -(-end * self.bits // 8) == self.buffer.size
        return len(self.sizes) == 1 and is_last


def dense_strides(sizes: Sequence[Index]) -> tuple[Index, ...]:
    return tuple(product(sizes[axis + 1 :]) for axis in range(len(sizes)))


def in_rows(views: Sequence[View]) -> list[View]:
    """Views of one shape, with as few axes as possible, of which the last has strides of 1 or 0."""
    sizes: list[Index] = []
    strides: list[list[Index]] = []
    for axis, size in enumerate(views[0].sizes):
        steps = [view.strides[axis] for view in views]
        if size == 1:
            continue
        if sizes and strides[-1] == [step * size for step in steps]:
            sizes[-1], strides[-1] = sizes[-1] * size, steps
        else:
            sizes.append(size)
            strides.append(steps)
    if not sizes or strides[-1][0] != 1 or any(step not in (0, 1) for step in strides[-1]):
        sizes.append(1)
        strides.append([1] * len(views))
    return [view.shaped(sizes, [steps[k] for steps in strides]) for k, view in enumerate(views)]
