"""Rules for prints and assertions."""

from __future__ import annotations

from collections.abc import Iterator

from tilenpu._emitter.code import quoted
from tilenpu._emitter.elements import FLOATS, bits_of, to_float
from tilenpu._emitter.function import Function, element_of, rule
from tilenpu._emitter.numbers import Index, spell
from tilenpu._emitter.scalars import block_index
from tilenpu_dialects import hivm
from tilenpu_dialects.mlir import ir


def _elements(f: Function, value: ir.Value) -> Iterator[tuple[list[Index], str]]:
    if (view := f.views.get(value)) is None:
        yield [], f.typed(f.scalars[value], element_of(value))
        return
    f.barrier("ALL")
    for indices in f.code.nest(view.sizes):
        yield indices, f.read(view.at(indices))


def _format(text: str) -> str:
    return text.replace("%", "%%")


def _assert(f: Function, value: ir.Value, message: str) -> None:
    element = element_of(value)
    for _, text in _elements(f, value):
        number = to_float(text, element) if element in FLOATS else text
        f.code.call("ascendc_assert", f"{number} != 0", quoted(f"{_format(message)}\n"))


@rule("cf.assert")
def _scalar_assert(f: Function, op: ir.OpView) -> None:
    _assert(f, op.operands[0], op.attributes["msg"].value)


@rule(hivm.DebugOp)
def _debug(f: Function, op: hivm.DebugOp) -> None:
    """A line for each element, as Triton prints. It names the block, not the program."""
    if op.debugtype == "assert":
        return _assert(f, op.arg, op.prefix)
    if op.debugtype != "print":
        raise f.refusal(f"of the type '{op.debugtype}'")
    block, prefix = f"int32_t({block_index(f)})", _format(op.prefix)
    if "tilenpu.no_value" in op.attributes:
        return f.code.call("AscendC::printf", quoted(f"block %d{prefix}\n"), block)
    element = element_of(op.arg)
    unsigned = f"uint{max(bits_of(element), 8)}_t"
    for indices, text in _elements(f, op.arg):
        if op.hex or (element[0] == "f" and element not in FLOATS):
            form, number = "0x%x", f"bitCast<{unsigned}>({text})"
        elif element in FLOATS:
            form, number = "%f", to_float(text, element)
        elif element[0] == "u" or "tilenpu.unsigned" in op.attributes:
            form, number = "%u", f"{unsigned}({text})"
        else:
            form, number = "%d", text
        line = f"block %d idx ({', '.join(['%d'] * len(indices))}){prefix}{form}\n"
        positions = (f"int32_t({spell(index)})" for index in indices)
        f.code.call("AscendC::printf", quoted(line), block, *positions, number)
    return None
