"""Rules for the `ave` ops that touch UB. A distribution is a plain access and a rearrangement."""

from __future__ import annotations

from collections.abc import Sequence

from tilenpu._native import Role, Type
from tilenpu._simulator.lowering.function import refuse
from tilenpu._simulator.lowering.views import View
from tilenpu._simulator.registers.lanes import lane_type, resized
from tilenpu._simulator.registers.program import (
    INTEGERS,
    REGISTER_BYTES,
    Scalar,
    Slot,
    bytes_of,
    lanes,
    width,
)
from tilenpu._simulator.registers.translation import Translation, Value, element, rule
from tilenpu_dialects import ave
from tilenpu_dialects.base import Effect
from tilenpu_dialects.hivm.granules import BLOCK_BYTES

_BLOCKS = REGISTER_BYTES // BLOCK_BYTES


def _extent(t: Translation, view: View) -> tuple[Scalar, Scalar]:
    """The lowest element and the one after the highest, counted from the first."""
    program = t.program
    low, high, has_elements = Scalar(0), Scalar(1), Scalar(1)
    for size, stride in zip(map(t.scalar, view.sizes), map(t.scalar, view.strides), strict=True):
        reach = program.product(size + -1, stride)
        if stride.terms:
            below = program.word("word_min", Type.I64, reach, Scalar(0))
        else:
            below = reach if stride.constant < 0 else Scalar(0)
        low, high = low + below, high + reach - below
        if size.terms:
            any_along = program.word("word_gt", Type.I64, size, Scalar(0))
        else:
            any_along = Scalar(int(size.constant > 0))
        has_elements = program.product(has_elements, any_along)
    return low, low + program.product(high - low, has_elements)


class _Access:
    """Where an op's access starts, and where its memref does. For i1 they count bits."""

    def __init__(self, t: Translation, op: ave.AccessOp) -> None:
        view = t.memrefs.views[op.base]
        self.is_bits = view.type is Type.I1
        unit, size = (8, 1) if self.is_bits else (1, width(view.type))
        first = t.scalar(view.address) * unit + t.scalar(view.offset) * size
        self._bounds = [first + elements * size for elements in _extent(t, view)]
        self._start = first
        for index, stride in zip(op.indices, view.strides, strict=True):
            self._start += t.program.product(t.scalar(index), t.scalar(stride)) * size
        writes = op.effect is Effect.WRITE
        if writes:
            t.written.add(view.region)
        self._site = t.site(op, "an address", Role.WRITE if writes else Role.READ)
        self._program = t.program
        self._is_aligned = op.needs_alignment
        self._instructions = max(1, size // 4)

    def add(
        self,
        kind: str,
        type: Type,
        register: Slot,
        count: int,
        others: Sequence[Slot] = (),
        index_width: int = 0,
        skip: Scalar | int = 0,
    ) -> None:
        """A step over `count` elements, from `skip` bytes after the start."""
        addresses = [self._start + skip, *self._bounds]
        # Addresses that differ by a constant share a slot.
        slots = [self._program.slot_of(Scalar(0, address.terms)) for address in addresses]
        numbers = [*(address.constant for address in addresses), self._is_aligned, count]
        slots, numbers = [register, *slots, *others], [*numbers, index_width]
        self._program.add(kind, type, slots, numbers, self._instructions, self._site)
        self._instructions = 0

    def load(self, type: Type, count: int) -> Slot:
        register = self._program.new(max(REGISTER_BYTES, count * width(type)))
        self.add("load", type, register, count)
        return register

    def store(
        self,
        type: Type,
        register: Slot,
        mask: Slot,
        count: int,
        first: int = 0,
        skip: Scalar | int = 0,
    ) -> None:
        """Stores the active ones of `count` lanes, from lane `first` on."""
        active = self._program.active_lanes(mask, type)
        prefix = None if active is None else active[first : first + count].rstrip(b"\0")
        start = first * width(type)
        if prefix is None or not all(prefix):
            self.add("store_masked", type, register + start, count, [mask + start], skip=skip)
        elif prefix:
            self.add("store", type, register + start, len(prefix), skip=skip)


def _distribution(op: ave.VLoadOp | ave.MaskedStoreOp) -> tuple[str, Type]:
    """The pattern's name, and an integer of the width that it names."""
    name, _, bits = op.pattern.name.partition("_B")
    return name, INTEGERS[int(bits) // 8] if bits else element(getattr(op, op.typed_field))


def _spread(name: str, type: Type) -> tuple[int, list[list[int]]] | None:
    """How many elements a pattern reads. For each result: the first element that it takes, and the
    numbers of a `copy_strided`."""
    count, block = lanes(type), BLOCK_BYTES // width(type)
    alternate = [[first, 1, count, 0, 1, 0, 2] for first in (0, 1)]
    return {
        "US": (count // 2, [[0, count // 2, 2, 2, 1, 1, 0]]),
        "DS": (2 * count, alternate[:1]),
        "DINTLV": (2 * count, alternate),
        "BLK": (block, [[0, count // block, block, block, 1, 0, 1]]),
        "E2B": (_BLOCKS, [[0, _BLOCKS, block, block, 1, 1, 0]]),
        "BDINTLV": (
            2 * count,
            [[first, count // block, block, block, 1, 2 * block, 1] for first in (0, block)],
        ),
    }.get(name)


@rule(ave.VLoadOp)
def _load(t: Translation, op: ave.VLoadOp) -> Slot | list[Value]:
    program, access = t.program, _Access(t, op)
    name, type = _distribution(op)
    if access.is_bits and name == "NORM":
        mask, type = program.new(REGISTER_BYTES), lane_type(op, op.res)
        access.add("load_bits", type, mask, lanes(type))
        return mask
    if name == "NORM":
        return access.load(type, lanes(type))
    spread = _spread(name, type)
    if access.is_bits or not (spread or name in ("BRC", "UNPK", "UNPK4")):
        raise refuse(op, f"with the pattern {op.pattern.name} on {op.res.type.element_type}")
    if name == "BRC":
        return program.arrange("splat", type, access.load(type, 1))
    if spread is None:
        lane = width(type) * (4 if name == "UNPK4" else 2)
        count = lanes(INTEGERS[lane])
        return resized(program, access.load(type, count), width(type), lane, count)
    loaded = access.load(type, spread[0])
    return [
        program.arrange("copy_strided", type, loaded + first * width(type), numbers=numbers)
        for first, *numbers in spread[1]
    ]


@rule(ave.MaskedStoreOp, ave.UnalignedStoreOp)
def _store(t: Translation, op: ave.MaskedStoreOp | ave.UnalignedStoreOp) -> list[Value]:
    program, access = t.program, _Access(t, op)
    register, mask = t.register(op.val), t.register(op.mask)
    name, type = (
        _distribution(op) if isinstance(op, ave.MaskedStoreOp) else ("NORM", element(op.val))
    )
    if access.is_bits and name == "NORM":
        type = lane_type(op, op.val)
        access.add("store_bits", type, register, lanes(type), [mask])
    elif name == "NORM":
        access.store(type, register, mask, lanes(type))
    elif name == "ONEPT" and not access.is_bits:
        access.add("store", type, register, 1)
    elif name in ("PK", "PK4") and not access.is_bits:
        size, count = width(type) // (4 if name == "PK4" else 2), lanes(type)
        packed = resized(program, register, width(type), size, count)
        access.store(
            INTEGERS[size], packed, resized(program, mask, min(width(type), 4), size, count), count
        )
    else:
        raise refuse(op, f"with the pattern {op.pattern.name} on {op.val.type.element_type}")
    return []


@rule(ave.StoreWithStrideOp)
def _store_blocks(t: Translation, op: ave.StoreWithStrideOp) -> list[Value]:
    access, type = _Access(t, op), element(op.val)
    if bytes_of(type) > REGISTER_BYTES:
        raise refuse(op, "on 64-bit elements")
    count, pitch = BLOCK_BYTES // width(type), t.scalar(op.stride) * width(type)
    for block in range(_BLOCKS):
        access.store(
            type, t.register(op.val), t.register(op.mask), count, block * count, pitch * block
        )
    return []


@rule(ave.VGatherOp, ave.VScatterOp)
def _indexed(t: Translation, op: ave.VGatherOp | ave.VScatterOp) -> Slot:
    type = element(getattr(op, op.typed_field))
    scatters = isinstance(op, ave.VScatterOp)
    register = t.register(op.val) if scatters else t.program.new(bytes_of(type))
    others = [t.register(op.mask), t.register(op.index_vec)]
    kind, index_width = "scatter" if scatters else "gather", width(element(op.index_vec))
    _Access(t, op).add(kind, type, register, 0, others, index_width)
    return register
