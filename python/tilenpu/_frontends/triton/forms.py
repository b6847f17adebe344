"""Forms: descriptions of a value by a few others, such as a pointer tile by a base and strides.

Where control flow meets, two forms differ in some of their slots, and only those are carried.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Self, TypeAlias

from tilenpu import _ir
from tilenpu._ir.arith import Expr
from tilenpu_dialects.mlir import ir

Slot: TypeAlias = "int | ir.Value"
"""A value, or a number that stands for a scalar or for a tile filled with it."""


class Form(ABC):
    @abstractmethod
    def slots(self) -> list[Slot]: ...

    @abstractmethod
    def with_slots(self, slots: Sequence[Slot]) -> Self: ...

    def number_type(self, position: int) -> ir.Type:
        """The type of a slot that holds a number."""
        return ir.IndexType.get()

    def likely_to_change(self) -> Sequence[int]:
        """The slots that a loop usually changes. Guessing them saves translating it twice."""
        return ()


def as_value(slot: Slot, type: ir.Type) -> ir.Value:
    """The slot as a value of a type that is at least as wide and as large."""
    if isinstance(slot, int):
        return _ir.constant(slot, type)
    if not isinstance(type, ir.RankedTensorType):
        return slot
    return _ir.broadcast(Expr(slot).cast("extsi", type.element_type).value, type.shape)


def common_tile_type(*types: ir.RankedTensorType) -> ir.Type:
    shape = [max(sizes) for sizes in zip(*(type.shape for type in types), strict=True)]
    return _ir.shaped(shape, max((type.element_type for type in types), key=lambda t: t.width))


@dataclass
class Layout:
    """A form, and the types of those of its slots that vary."""

    form: Form
    varying: dict[int, ir.Type] = field(default_factory=dict)

    def vary(self, position: int, *others: Slot) -> None:
        slots = (self.form.slots()[position], *others)
        types = [slot.type for slot in slots if not isinstance(slot, int)]
        types += [self.varying[position]] if position in self.varying else []
        if types and isinstance(types[0], ir.RankedTensorType):
            self.varying[position] = common_tile_type(*types)
        else:
            self.varying[position] = types[0] if types else self.form.number_type(position)

    def admit(self, other: Form) -> bool:
        """Grows so that it can hold another form too. Returns whether it had to."""
        before = dict(self.varying)
        for position, (mine, theirs) in enumerate(
            zip(self.form.slots(), other.slots(), strict=True)
        ):
            if mine != theirs:
                self.vary(position, theirs)
        return self.varying != before

    def pack(self, form: Form) -> list[ir.Value]:
        slots = form.slots()
        return [as_value(slots[position], type) for position, type in self.varying.items()]

    def unpack(self, values: Iterator[ir.Value]) -> Form:
        slots = self.form.slots()
        for position in self.varying:
            slots[position] = next(values)
        return self.form.with_slots(slots)


def choose(condition: ir.Value, chosen: Form, otherwise: Form) -> Form:
    """The one form or the other, by a scalar condition."""
    layout = Layout(chosen)
    layout.admit(otherwise)
    pairs = zip(layout.pack(chosen), layout.pack(otherwise), strict=True)
    return layout.unpack(iter([Expr(condition).select(Expr(a), Expr(b)).value for a, b in pairs]))
