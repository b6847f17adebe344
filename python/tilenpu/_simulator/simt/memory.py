"""Rules for a thread's loads, stores and atomics."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tilenpu._ir import ANY_LANE_WINS, blocks_of, is_used, name_of, walk
from tilenpu._native import DYNAMIC, Role, Space, Type
from tilenpu._simulator.lowering.function import refuse
from tilenpu._simulator.lowering.views import View, as_unsigned, scalar_type
from tilenpu._simulator.simt.program import AtomicKind, Opcode, Register
from tilenpu._simulator.simt.translation import Translation, Value, registers_of, rule, scalar_of
from tilenpu_dialects import ascend_dpx
from tilenpu_dialects.mlir import ir

# By the kind of `memref.atomic_rmw`, or what follows `ascend_dpx.atomic_`.
_ATOMICS = {
    name: kind
    for kind, names in {
        AtomicKind.ADD: "addf addi add sub",
        AtomicKind.MULTIPLY: "mulf muli",
        AtomicKind.MAXIMUM: "maximumf maxs maxu max umax",
        AtomicKind.MINIMUM: "minimumf mins minu min umin",
        AtomicKind.MAXIMUM_NUMBER: "maxnumf",
        AtomicKind.MINIMUM_NUMBER: "minnumf",
        AtomicKind.AND: "andi and",
        AtomicKind.OR: "ori or",
        AtomicKind.XOR: "xori xor",
        AtomicKind.EXCHANGE: "assign exchange",
        AtomicKind.COMPARE_AND_SWAP: "cas",
        AtomicKind.INCREMENT: "inc",
        AtomicKind.DECREMENT: "dec",
    }.items()
    for name in names.split()
}
_UNSIGNED_ATOMICS = ("maxu", "minu", "umax", "umin", "inc", "dec")


@dataclass(frozen=True)
class _Element:
    registers: tuple[Register, Register, Register]
    site: int
    is_byte_for_bool: bool
    """Only UB packs an i1 into a bit."""


def _element(
    translation: Translation,
    op: ir.OpView,
    role: Role,
    place: Sequence[ir.Value],
    value: ir.Value,
    is_unsigned: bool = False,
    exchanges: bool = False,
) -> _Element:
    """What a memref and its indices, or a pointer, name. It has the type of `value`."""
    program, memory = translation.program, translation.memory(place[0])
    index = memory.offset
    for position, stride in zip(place[1:], memory.strides, strict=True):
        index = program.add(index, program.multiply(translation[position], stride))
    type = scalar_type(value.type, value)
    if role is Role.ATOMIC and (type is Type.I1 or (scalar_of(value).is_float and type is Type.U8)):
        raise refuse(op, f"on {value.type}")
    is_packed = memory.space is Space.UB and isinstance(place[0].type, ir.MemRefType)
    is_byte_for_bool = type is Type.I1 and not is_packed
    region = translation.regions.get(memory.root, DYNAMIC)
    view = View(Type.U8 if is_byte_for_bool else type, memory.space, region, 0, 0, [], [])
    operands = [(role, as_unsigned(view) if is_unsigned else view)]
    facts = any(map(is_used, op.results)), exchanges, ANY_LANE_WINS in op.attributes
    site = translation.caller.sites.add(op, operands=operands, parameters=list(map(int, facts)))
    if role in (Role.WRITE, Role.ATOMIC) and memory.space in (Space.GM, Space.UB):
        translation.written.add(memory.root)
    translation.memory_reads += role is not Role.WRITE
    return _Element((memory.region, memory.address, index), site, is_byte_for_bool)


def _read(
    translation: Translation, op: ir.OpView, place: Sequence[ir.Value], is_volatile: bool = False
) -> Register:
    program, result = translation.program, op.results[0]
    role = Role.POLL if is_volatile or result in translation.polls else Role.READ
    element = _element(translation, op, role, place, result)
    loaded = program.new(scalar_of(result).is_wide)
    program.emit(Opcode.LOAD, *element.registers, output=loaded, site=element.site)
    return program.with_number("ne", loaded, 0) if element.is_byte_for_bool else loaded


def _write(
    translation: Translation, op: ir.OpView, place: Sequence[ir.Value], value: ir.Value
) -> list[Value]:
    program, element = translation.program, _element(translation, op, Role.WRITE, place, value)
    bits = translation[value]
    if element.is_byte_for_bool:
        bits = program.with_number("andi", bits, 1)
    program.emit(Opcode.STORE, *element.registers, bits, site=element.site)
    return []


def _update(
    translation: Translation,
    op: ir.OpView,
    kind: str,
    place: Sequence[ir.Value],
    values: Sequence[Register],
) -> Register:
    program = translation.program
    is_unsigned, exchanges = kind in _UNSIGNED_ATOMICS, _ATOMICS[kind] is AtomicKind.EXCHANGE
    element = _element(translation, op, Role.ATOMIC, place, op.results[0], is_unsigned, exchanges)
    old = program.new(program.is_wide[values[0]])
    inputs = (*element.registers, *values)
    program.emit(Opcode.ATOMIC, *inputs, output=old, option=_ATOMICS[kind], site=element.site)
    return old


@rule("memref.load", "llvm.load")
def _load(translation: Translation, op: ir.OpView) -> Register:
    return _read(translation, op, list(op.operands), "volatile_" in op.attributes)


@rule("memref.store", "llvm.store")
def _store(translation: Translation, op: ir.OpView) -> list[Value]:
    value, *place = op.operands
    return _write(translation, op, place, value)


@rule(ascend_dpx.LoadOp)
def _masked_load(translation: Translation, op: ascend_dpx.LoadOp) -> list[Value]:
    def load() -> list[Value]:
        return [_read(translation, op, [op.ptr], op.volatility is ascend_dpx.Volatility.VOLATILE)]

    if op.mask is None:
        return load()
    zero = translation.program.constant(0, scalar_of(op.result).is_wide)
    other = zero if op.other is None else translation[op.other]
    return translation.branch(op, translation[op.mask], load, lambda: [other])


@rule(ascend_dpx.StoreOp)
def _masked_store(translation: Translation, op: ascend_dpx.StoreOp) -> list[Value]:
    def store() -> list[Value]:
        return _write(translation, op, [op.ptr], op.value)

    return store() if op.mask is None else translation.branch(op, translation[op.mask], store)


@rule("memref.atomic_rmw")
def _atomic_rmw(translation: Translation, op: ir.OpView) -> Register:
    from tilenpu_dialects.mlir import arith

    value, *place = op.operands
    kind = arith.AtomicRMWKind(op.attributes["kind"].value).name
    return _update(translation, op, kind, place, [translation[value]])


@rule(ascend_dpx.AtomicOp)
def _atomic(translation: Translation, op: ascend_dpx.AtomicOp) -> Register:
    kind, type = name_of(op).rpartition("_")[2], scalar_of(op.data)
    # A swap has the new value last, and the machine wants it first.
    values = [translation[value] for value in reversed(list(op.operands)[1:])]
    if kind == "sub":
        negation = ("xori", -1 << type.width - 1) if type.is_float else ("muli", -1)
        values = [translation.program.with_number(negation[0], values[0], negation[1])]
    return _update(translation, op, kind, [op.ptr], values)


@rule("memref.generic_atomic_rmw")
def _generic_atomic_rmw(translation: Translation, op: ir.OpView) -> Register:
    # Anything else could fail or wait while it holds off every other atomic.
    if not all(name_of(nested).startswith(("arith.", "math.")) for nested in list(walk(op))[:-1]):
        raise refuse(op, "with anything but arithmetic in its body")
    program, result = translation.program, op.results[0]
    element = _element(translation, op, Role.ATOMIC, list(op.operands), result)
    old = program.copy(program.constant(0, scalar_of(result).is_wide))
    with program.loop(Opcode.END_ATOMIC) as back:
        program.emit(Opcode.BEGIN_ATOMIC, *element.registers, output=old, site=element.site)
        (updated,) = translation.run(blocks_of(op)[0], [old])
        back.inputs, back.site = (*element.registers, *registers_of(updated)), element.site
    return old
