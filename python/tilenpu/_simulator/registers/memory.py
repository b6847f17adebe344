"""Rules for the `ave` ops that touch UB. A distribution is a plain access and a rearrangement."""

from __future__ import annotations

from collections.abc import Sequence

from tilenpu._ir import name_of, producer, users
from tilenpu._native import Role, Type
from tilenpu._simulator.lowering.function import refuse
from tilenpu._simulator.lowering.views import View
from tilenpu._simulator.registers.lanes import first_lanes, lane_type, resized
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
from tilenpu_dialects.mlir import ir

_BLOCKS = REGISTER_BYTES // BLOCK_BYTES
_SHORT_INDICES = 1 << 16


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


def _bounding_memref(op: ave.AccessOp) -> ir.Value:
    """The vendor makes one access of two that touch neighbouring views, and keeps the first."""
    is_pair = isinstance(op, ave.StoreWithStrideOp) or len(op.results) == 2
    memref = op.base
    while is_pair and name_of(view := producer(memref)) == "memref.subview" and view:
        memref = view.operands[0]
    return memref


def _require_at_most(t: Translation, op: ave.AccessOp, count: Scalar, most: int, why: str) -> None:
    if count.terms or not 0 <= count.constant <= most:
        slots = [t.program.slot_of(count)]
        t.program.add("require_at_most", Type.I64, slots, [False, most], site=t.site(op, why))


def _drops_pattern(t: Translation, op: ave.VLoadOp | ave.MaskedStoreOp) -> bool:
    """An unaligned access has no pattern on the chip. The vendor leaves one on the op all the
    same, beside the shuffles that stand for it."""
    name = op.pattern.name
    if not op.unaligned or name.startswith(("NORM", "BRC", "ONEPT")) or name == "DINTLV_B32":
        return False
    if isinstance(op, ave.VLoadOp):
        shuffle, neighbours = ave.VIntlvOp.OPERATION_NAME, list(map(name_of, users(op.res)))
    else:
        shuffle, neighbours = ave.VDintlvOp.OPERATION_NAME, [name_of(producer(op.val))]
    if set(neighbours) <= {shuffle}:
        return len(op.results) < 2
    why = f"is unaligned, so the chip ignores its pattern {name}; use NORM and '{shuffle}'"
    _require_at_most(t, op, Scalar(1), 0, why)
    return t.control.follows_chip and len(op.results) < 2


def _stated_length(t: Translation, mask: ir.Value) -> Scalar | None:
    """How many elements an unaligned store under this mask writes, if the vendor can tell."""
    op = producer(mask)
    while op is not None and name_of(op) == "builtin.unrealized_conversion_cast":
        op = producer(op.operands[0])
    if isinstance(op, ave.PltOp):
        return t.scalar(op.count)
    if not isinstance(op, ave.PgeOp):
        return None
    whole = {"ALL": op.res.type.shape[0] if op.res.type.rank else 1, "ALLF": 0}
    name = op.pattern.name
    count = int(name[2:]) if name.startswith("VL") else whole.get(name)
    return None if count is None else Scalar(count)


def _unaligned_mask(t: Translation, op: ave.MaskedStoreOp, type: Type) -> Slot:
    """An unaligned store has no mask on the chip, but a length."""
    program, mask, ones = t.program, t.register(op.mask), t.program.splat(1, type)
    if (length := _stated_length(t, op.mask)) is None:
        why = (
            "is unaligned, so the chip writes the whole register unless the mask comes straight "
            "from 'ave.hir.plt', or from 'ave.hir.pge' with a length"
        )
        slots = [program.masked(ones, mask, type), ones, program.splat(1, Type.I8)]
        program.add("require_same", type, slots, [False], site=t.site(op, why))
        return ones if t.control.follows_chip else mask
    why = f"is unaligned, so its mask must count from 0 to {lanes(type)} elements"
    _require_at_most(t, op, length, lanes(type), why)
    maker = producer(op.mask)
    if isinstance(maker, ave.PltOp) and maker.lane_bits(op.mask.type) == 8 * min(width(type), 4):
        return mask
    return first_lanes(program, length, INTEGERS[min(width(type), 4)], is_timed=False)


class _LaneAddresses:
    """Where an op's access starts, and where its memref does. For i1 they count bits."""

    def __init__(self, t: Translation, op: ave.AccessOp) -> None:
        view = t.memrefs.views[op.base]
        self.is_bits = view.type is Type.I1
        unit, size = (8, 1) if self.is_bits else (1, width(view.type))
        outer = t.memrefs.views[_bounding_memref(op)]
        self._start, first = (
            t.scalar(each.address) * unit + t.scalar(each.offset) * size for each in (view, outer)
        )
        self._bounds = [first + elements * size for elements in _extent(t, outer)]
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
    program, access = t.program, _LaneAddresses(t, op)
    name, type = _distribution(op)
    if _drops_pattern(t, op):
        name, type = "NORM", element(op.res)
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
    program, access = t.program, _LaneAddresses(t, op)
    register, mask = t.register(op.val), t.register(op.mask)
    name, type = (
        _distribution(op) if isinstance(op, ave.MaskedStoreOp) else ("NORM", element(op.val))
    )
    is_unaligned = isinstance(op, ave.MaskedStoreOp) and op.unaligned and not access.is_bits
    if is_unaligned and (_drops_pattern(t, op) or name == "NORM"):
        name, type = "NORM", element(op.val)
        mask = _unaligned_mask(t, op, type)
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
    access, type = _LaneAddresses(t, op), element(op.val)
    if bytes_of(type) > REGISTER_BYTES:
        raise refuse(op, "on 64-bit elements")
    count, pitch = BLOCK_BYTES // width(type), t.scalar(op.stride) * width(type)
    for block in range(_BLOCKS):
        access.store(
            type, t.register(op.val), t.register(op.mask), count, block * count, pitch * block
        )
    return []


def _indices(t: Translation, op: ave.VGatherOp | ave.VScatterOp) -> Slot:
    """For elements of 8 or 16 bits, the chip reads the low 16 bits of each."""
    program, indices, type = t.program, t.register(op.index_vec), element(op.index_vec)
    low, high = _extent(t, t.memrefs.views[op.base])
    is_small = not (high - low).terms and (high - low).constant <= _SHORT_INDICES
    if is_small or width(element(getattr(op, op.typed_field))) > 2 or width(type) == 2:
        return indices
    short = program.arrange("and", type, indices, program.splat(_SHORT_INDICES - 1, type))
    why = f"has an index above {_SHORT_INDICES - 1}, the most for elements of 8 or 16 bits"
    slots = [indices, short, t.register(op.mask)]
    program.add("require_same", type, slots, [False], site=t.site(op, why))
    return short if t.control.follows_chip else indices


@rule(ave.VGatherOp, ave.VScatterOp)
def _indexed(t: Translation, op: ave.VGatherOp | ave.VScatterOp) -> Slot:
    type = element(getattr(op, op.typed_field))
    scatters = isinstance(op, ave.VScatterOp)
    register = t.register(op.val) if scatters else t.program.new(bytes_of(type))
    others = [t.register(op.mask), _indices(t, op)]
    kind, index_width = "scatter" if scatters else "gather", width(element(op.index_vec))
    _LaneAddresses(t, op).add(kind, type, register, 0, others, index_width)
    return register
