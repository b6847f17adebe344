"""How an op's operands, or its results, divide among its fields.

IRDL demands one type of all the values in a variadic segment. So a field whose values may differ
in type is declared as a row of optional slots, and the attribute that IRDL reads has a size for
each slot. The syntax layer shows the usual size for each field instead.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence, Sized

from tilenpu_dialects.base.fields import Arity, ValueField
from tilenpu_dialects.mlir import ir


def sizes_by_count(fields: Sequence[ValueField], total: int) -> list[int]:
    """How `total` values divide among fields of which at most one varies in size."""
    return [1 if field.arity is Arity.SINGLE else total - len(fields) + 1 for field in fields]


class Segments:
    def __init__(self, key: str, fields: Sequence[ValueField]) -> None:
        self.key = key
        self.fields = fields
        self.positions = {field.name: index for index, field in enumerate(fields)}
        self.slots: list[Arity] = []
        for field in fields:
            self.slots += [Arity.OPTIONAL] * (field.slots - 1) + [field.arity]
        # Whether the op carries the attribute `key`, and whether only that tells the sizes.
        self.is_stored = len(self.slots) - self.slots.count(Arity.SINGLE) > 1
        self.is_ambiguous = sum(field.arity is not Arity.SINGLE for field in fields) > 1
        self._attributes: dict[tuple[int, ...], ir.Attribute] = {}
        self._layouts: dict[ir.Attribute | int, dict[str, range]] = {}

    def to_slots(self, sizes: Sequence[int]) -> list[int]:
        found = []
        for field, size in zip(self.fields, sizes, strict=True):
            optional = field.slots - 1
            found += [int(slot < size) for slot in range(optional)]
            found.append(max(size - optional, 0))
        return found

    def attribute_for(self, sizes: tuple[int, ...]) -> ir.Attribute:
        """The value of `key` for fields of these sizes."""
        if sizes not in self._attributes:
            self._attributes[sizes] = ir.DenseI32ArrayAttr.get(self.to_slots(sizes))
        return self._attributes[sizes]

    def from_slots(self, slots: Sequence[int]) -> list[int]:
        sizes = []
        for field in self.fields:
            sizes.append(sum(slots[: field.slots]))
            slots = slots[field.slots :]
        return sizes

    def layout(self, op: ir.OpView, values: Sized) -> dict[str, range]:
        """Where the values of each field are among the op's operands, or among its results."""
        key = op.attributes[self.key] if self.is_ambiguous else len(values)
        if (layout := self._layouts.get(key)) is None:
            if isinstance(key, int):
                sizes = sizes_by_count(self.fields, key)
            else:
                sizes = self.from_slots(list(key))
            ranges = itertools.starmap(range, itertools.pairwise([0, *itertools.accumulate(sizes)]))
            layout = self._layouts[key] = dict(zip(self.positions, ranges, strict=True))
        return layout
