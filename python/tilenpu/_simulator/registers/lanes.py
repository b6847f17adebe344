"""Rules for the `ave` ops on masks, and for those that work across lanes."""

from __future__ import annotations

import math

from tilenpu._native import Type
from tilenpu._simulator.lowering.views import UNSIGNED
from tilenpu._simulator.registers.arithmetic import inputs_of
from tilenpu._simulator.registers.program import (
    INTEGERS,
    REGISTER_BYTES,
    Program,
    Scalar,
    Slot,
    bytes_of,
    lanes,
    width,
)
from tilenpu._simulator.registers.translation import Translation, Value, bits_of, element, rule
from tilenpu_dialects import ave
from tilenpu_dialects.ave import Combiner, MaskPattern
from tilenpu_dialects.mlir import ir

_PREG_KINDS = {ave.PregAndOp: "and", ave.PregOrOp: "or", ave.PregXorOp: "xor"}
# The steps compare one way only.
_MIRRORED = {"gt": "lt", "ge": "le"}


def lane_type(op: ave.AVEOp, mask: ir.Value) -> Type:
    """An integer as wide as the lanes of a mask that the op makes or stores."""
    return INTEGERS[op.lane_bits(mask.type) // 8]


def resized(program: Program, register: Slot, source: int, target: int, count: int) -> Slot:
    """The first `count` elements of `source` bytes, cut or extended with zeros to `target`."""
    if (known := program.known.get(register)) is None:
        numbers = [target, count]
        size = max(REGISTER_BYTES, target * count)
        return program.arrange("resize", INTEGERS[source], register, numbers=numbers, size=size)
    elements = (known[i * source : (i + 1) * source][:target] for i in range(count))
    contents = b"".join(bits.ljust(target, b"\0") for bits in elements)
    return program.constant(contents.ljust(REGISTER_BYTES, b"\0"))


def _cleared(program: Program, size: int) -> Slot:
    return program.arrange(
        "copy", Type.I8, program.constant(bytes(size)), numbers=[size], size=size
    )


@rule(ave.PgeOp)
def _fixed_mask(t: Translation, op: ave.PgeOp) -> Slot:
    type, pattern = lane_type(op, op.res), op.pattern
    count = lanes(type)
    ends = {MaskPattern.H: count // 2, MaskPattern.Q: count // 4, MaskPattern.ALLF: 0}
    end = min(int(pattern.name[2:]), count) if pattern.name[0] == "V" else ends.get(pattern, count)
    pitch = width(type) * (int(pattern.name[1:]) if pattern.name[0] == "M" else 1)
    mask = bytearray(REGISTER_BYTES)
    for position in range(0, end * width(type), pitch):
        mask[position] = 1
    return t.program.constant(bytes(mask))


def first_lanes(program: Program, count: Scalar, type: Type, is_timed: bool = True) -> Slot:
    every = program.splat(1, type)
    if count.terms:
        step = program.compute if is_timed else program.arrange
        return step("first_lanes", type, every, program.slot_of(count))
    kept = program.known[every][: max(count.constant, 0) * width(type)]
    return program.constant(kept.ljust(REGISTER_BYTES, b"\0"))


@rule(ave.PltOp)
def _counted_mask(t: Translation, op: ave.PltOp) -> list[Value]:
    type, count = lane_type(op, op.res), t.scalar(op.count)
    mask = first_lanes(t.program, count, type)
    if not any(op.rest.uses):
        return [mask]
    return [mask, t.program.word("word_max", Type.I64, count + -lanes(type), Scalar(0))]


@rule(ave.PltMOp)
def _bounded_mask(t: Translation, op: ave.PltMOp) -> Slot:
    return first_lanes(t.program, t.scalar(op.bound) - t.scalar(op.offset), lane_type(op, op.res))


@rule(ave.VCmpOp, ave.VCmpsOp)
def _compare(t: Translation, op: ave.VCmpOp | ave.VCmpsOp) -> Slot:
    type, name = element(op.operands[0]), op.cmp.name.lower()
    if name.startswith("u"):
        type, name = UNSIGNED.get(type, type), name[1:]
    inputs = inputs_of(t, op, type)[:: -1 if name in _MIRRORED else 1]
    result = t.program.compute(_MIRRORED.get(name, name), type, *inputs)
    return t.program.masked(result, t.register(op.mask), INTEGERS[min(width(type), 4)])


@rule(ave.VSelOp)
def _select(t: Translation, op: ave.VSelOp) -> Slot:
    return t.program.compute("select", element(op.res), *map(t.register, op.operands))


@rule(ave.PregNotOp, *_PREG_KINDS)
def _combine_masks(t: Translation, op: ave.PregNotOp | ave.PregBinaryOp) -> Slot:
    """Each bit of a mask is treated alike, whatever the width of its lanes."""
    left, right, *_ = map(t.register, op.operands)
    combined = t.program.compute(_PREG_KINDS.get(type(op), "xor"), Type.I32, left, right)
    return t.program.arrange("and", Type.I32, combined, t.register(op.mask))


@rule(ave.PregCastOp)
def _cast_mask(t: Translation, op: ave.PregCastOp) -> Slot:
    action, _, bits = op.mode.name.partition("_B")
    source, factor = int(bits) // 8, 4 if action.endswith("4") else 2
    target = source * factor if action.startswith("UNPK") else source // factor
    result = _cleared(t.program, REGISTER_BYTES)
    numbers = [target, REGISTER_BYTES // max(source, target)]
    t.program.add("resize", INTEGERS[source], [result, t.register(op.src)], numbers, 1)
    return result


@rule(ave.ScalarBroadcastOp, ave.BroadcastOp)
def _broadcast(t: Translation, op: ave.ScalarBroadcastOp | ave.BroadcastOp) -> Slot:
    type, scalar = element(op.res), t.scalar(op.src)
    result = t.program.compute("splat", type, t.slot(op.src)) if scalar.terms else None
    result = t.program.splat(scalar, type) if result is None else result
    if isinstance(op, ave.BroadcastOp):
        return t.program.masked(result, t.register(op.mask), type)
    return result


@rule(ave.VectorBroadcastOp)
def _broadcast_lane(t: Translation, op: ave.VectorBroadcastOp) -> Slot:
    type = element(op.res)
    lane = t.register(op.src) + (0 if op.low else bytes_of(type) - width(type))
    return t.program.masked(t.program.compute("splat", type, lane), t.register(op.mask), type)


@rule(ave.VCIOp)
def _count(t: Translation, op: ave.VCIOp) -> Slot:
    type, size = element(op.res), width(element(op.res))
    numbers = (bits_of(lane, op.src.type) % 256**size for lane in range(lanes(type)))
    steps = t.program.constant(b"".join(number.to_bytes(size, "little") for number in numbers))
    kind = "add" if op.direction is ave.Direction.INCREASE else "sub"
    return t.program.compute(kind, type, t.program.splat(t.scalar(op.src), type), steps)


def _identity(kind: Combiner, type: ir.Type) -> int:
    if kind not in (Combiner.MIN, Combiner.MAX):
        return -1 if kind is Combiner.UMIN else 0
    if isinstance(type, ir.FloatType):
        return bits_of(math.inf if kind is Combiner.MIN else -math.inf, type)
    return int(1 << type.width - 1) - (kind is Combiner.MIN)


@rule(ave.ReductionOp)
def _reduce(t: Translation, op: ave.ReductionOp) -> Slot:
    type, name = element(op.res), op.kind.name.lower()
    if name.startswith("u"):
        type, name = UNSIGNED[type], name[1:]
    identity = _identity(op.kind, op.res.type.element_type)
    active = t.program.masked(t.register(op.src), t.register(op.mask), type, identity)
    return t.program.compute(f"reduce_{name}", type, active)


@rule(ave.VIntlvOp, ave.VDintlvOp)
def _shuffle_pair(t: Translation, op: ave.ShufflePairOp) -> list[Value]:
    type = element(op.res1)
    size, count = bytes_of(type), lanes(type)
    pair = t.program.new(2 * size)
    for which, source in enumerate(map(t.register, op.operands)):
        if isinstance(op, ave.VIntlvOp):
            start, numbers = which * width(type), [1, count, 0, 2, 0, 1]
        else:
            start, numbers = which * size // 2, [2, count // 2, count, 1, 1, 2]
        t.program.add("copy_strided", type, [pair + start, source], numbers, size // REGISTER_BYTES)
    return [pair, pair + size]


@rule(ave.VSlideOp)
def _slide(t: Translation, op: ave.VSlideOp) -> Slot:
    return t.program.compute("slide", element(op.res), *map(t.slot, op.operands))


@rule(ave.VPackOp, ave.VUnpackOp)
def _repack(t: Translation, op: ave.RepackOp) -> Slot:
    type = element(op.res)
    result, source = _cleared(t.program, bytes_of(type)), t.register(op.src)
    half, count = op.part * bytes_of(type) // 2, lanes(type) // 2
    if isinstance(op, ave.VPackOp):
        t.program.add("copy_strided", type, [result + half, source], [1, count, 0, 1, 0, 2], 1)
    else:
        t.program.add("copy_strided", type, [result, source + half], [1, count, 0, 2, 0, 1], 1)
    return result
