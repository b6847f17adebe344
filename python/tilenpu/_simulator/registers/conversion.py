"""Rules for the `ave` ops that convert, and the saturation that the control register asks for."""

from __future__ import annotations

from typing import NamedTuple

from tilenpu._native import Type
from tilenpu._simulator.lowering.tiles import ROUND_MODES
from tilenpu._simulator.lowering.views import FLOAT8_FORMATS, UNSIGNED
from tilenpu._simulator.registers.program import INTEGERS, Program, Slot, bytes_of, width
from tilenpu._simulator.registers.translation import Translation, bits_of, element, rule
from tilenpu_dialects import ave
from tilenpu_dialects.ave import ControlBit
from tilenpu_dialects.hivm import RoundMode
from tilenpu_dialects.mlir import ir

FLOATS = (Type.F16, Type.BF16, Type.F32)
_LARGEST = {"f16": 65504.0, "bf16": 2.0**128 - 2.0**120, "f8E4M3FN": 448.0, "f8E5M2": 57344.0}
_OVERRIDE, _OVERFLOW = ControlBit.OVERRIDES_SATURATION, ControlBit.FLOATS_OVERFLOW
_SATURATES = (
    "gives another value on the chip, which saturates until the kernel has run "
    f"'hivm.hir.set_ctrl false at ctrl[{_OVERRIDE}]' and 'true at ctrl[{_OVERFLOW}]'"
)


class _Mode(NamedTuple):
    source: Type
    target: Type
    saturates: bool | None
    """None for a conversion that has no choice."""
    keeps_nan: bool = True


def _clamped(program: Program, register: Slot, source: ir.Value, result: ir.Value) -> Slot:
    """Floats like `source`, within the finite range of those like `result`."""
    type, largest = element(source), _LARGEST[str(result.type.element_type)]
    for kind, limit in (("min", largest), ("max", -largest)):
        bound = program.splat(bits_of(limit, source.type.element_type), type)
        register = program.arrange(kind, type, register, bound)
    return register


def _without_nan(program: Program, register: Slot, type: Type) -> Slot:
    return program.masked(register, program.arrange("eq", type, register, register), type)


def _settled(
    t: Translation, op: ave.AVEOp, lane: Type, results: tuple[Slot, Slot], *deciders: ControlBit
) -> Slot:
    """One of two results: what the op says, and what the chip gives."""
    if not t.control.is_chosen(*deciders):
        slots = [*results, t.register(op.mask)]
        t.program.add("require_same", lane, slots, [True], site=t.site(op, _SATURATES))
    return results[t.control.follows_chip]


def saturated_half(t: Translation, op: ave.AVEOp, result: Slot) -> Slot:
    """The result of arithmetic that rounds. In f16 the chip may saturate it."""
    is_half = element(op.res) is Type.F16
    if not is_half or not t.control.is_set(_OVERRIDE, op) or t.control.is_set(_OVERFLOW, op):
        return result
    return _settled(t, op, Type.F16, (result, _finite(t, op, result)), _OVERRIDE, _OVERFLOW)


def _finite(t: Translation, op: ave.AVEOp, result: Slot) -> Slot:
    return _without_nan(t.program, _clamped(t.program, result, op.res, op.res), element(op.res))


def _stated_mode(op: ave.ConversionOp) -> _Mode:
    signs = op.uni.value if isinstance(op, ave.VTruncIOp) and op.uni else ""
    source, target = element(op.src), element(op.res)
    if isinstance(op, ave.VExtUIOp | ave.VUIToFpOp) or signs.startswith("ui"):
        source = UNSIGNED[source]
    if isinstance(op, ave.VFpToUIOp) or signs.endswith("ui"):
        target = UNSIGNED[target]
    return _Mode(source, target, getattr(op, "sat", None))


def _mode_on_chip(t: Translation, op: ave.ConversionOp, stated: _Mode, bit: ControlBit) -> _Mode:
    """`bit` turns saturation off, if the op's own choice is overridden."""
    control = t.control
    if stated.saturates is None or max(width(stated.source), width(stated.target)) == 8:
        return stated  # The vendor's library converts 64-bit elements.
    saturates = not control.is_set(bit, op) if control.is_set(_OVERRIDE, op) else stated.saturates
    mode = stated._replace(saturates=saturates)
    if saturates and isinstance(op, ave.VTruncFOp):
        is_float8 = width(mode.target) == 1
        return mode._replace(
            keeps_nan=is_float8 and control.is_set(ControlBit.FLOAT8_KEEPS_NAN, op)
        )
    if saturates and isinstance(op, ave.VTruncIOp) and mode.target is Type.I8:
        return mode._replace(source=element(op.src), target=Type.U8)  # It has no other bytes.
    return mode


def _converted(t: Translation, op: ave.ConversionOp, mode: _Mode, is_timed: bool = True) -> Slot:
    program, register, source = t.program, t.register(op.src), mode.source
    rounding = getattr(op, "rnd", None) or RoundMode.RINT
    if rounding is RoundMode.TRUNC_WITH_OVERFLOW:
        rounding = RoundMode.TRUNC
    if isinstance(op, ave.VTruncFOp):
        register = _clamped(program, register, op.src, op.res) if mode.saturates else register
        register = register if mode.keeps_nan else _without_nan(program, register, source)
    elif mode.saturates is False:
        if source in FLOATS:
            numbers = [source, ROUND_MODES.index(rounding)]
            register = program.arrange("convert", source, register, numbers=numbers)
        rounding = RoundMode.TRUNC_WITH_OVERFLOW
    kind, numbers = "convert", [mode.target, ROUND_MODES.index(rounding), op.position]
    for value, name in ((op.src, "widen_float8"), (op.res, "narrow_to_float8")):
        if (format := FLOAT8_FORMATS.get(str(value.type.element_type))) is not None:
            kind, numbers = name, [*numbers, format]
    step = program.compute if is_timed else program.arrange
    return step(kind, source, register, numbers=numbers, size=bytes_of(mode.target))


@rule(
    *(ave.VExtFOp, ave.VTruncFOp, ave.VExtSIOp, ave.VExtUIOp, ave.VTruncIOp),
    *(ave.VFpToSIOp, ave.VFpToUIOp, ave.VSIToFpOp, ave.VUIToFpOp),
)
def _convert(t: Translation, op: ave.ConversionOp) -> Slot:
    stated = _stated_mode(op)
    bit = _OVERFLOW if isinstance(op, ave.VTruncFOp) else ControlBit.INTEGERS_WRAP
    on_chip = _mode_on_chip(t, op, stated, bit)
    lane = INTEGERS[max(width(stated.target), min(width(stated.source), 4))]
    result = _converted(t, op, stated)
    if on_chip != stated:
        results = result, _converted(t, op, on_chip, is_timed=False)
        result = _settled(t, op, lane, results, _OVERRIDE, bit)
    return t.only_active(op, result, lane)


@rule(ave.VTrcOp)
def _round(t: Translation, op: ave.VTrcOp) -> Slot:
    result, type = _converted(t, op, _stated_mode(op)), element(op.res)
    if type is not Type.F32 and not t.control.is_set(_OVERFLOW, op):
        result = _settled(t, op, type, (result, _finite(t, op, result)), _OVERFLOW)
    return t.only_active(op, result, type)
