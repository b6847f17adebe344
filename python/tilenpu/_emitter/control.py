"""Rules for loops and branches. What they carry lives in variables that are declared ahead."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

from tilenpu._analysis.layout import is_row_major, static_layout
from tilenpu._emitter.elements import bits_of, c_type
from tilenpu._emitter.function import UNKNOWN_SIZE, Function, element_of, rule, unknown
from tilenpu._emitter.memrefs import hoist_rows, space_of, stored_element
from tilenpu._emitter.numbers import Binding, Index, Number, factor, high, low, spell
from tilenpu._emitter.views import Buffer, View
from tilenpu._ir import blocks_of
from tilenpu_dialects.hivm import AddressSpace
from tilenpu_dialects.mlir import ir


def _is_pointer(memref: ir.Value) -> bool:
    """Whether it has the type of a whole array, whose size Ascend C does not pass."""
    return (
        space_of(memref) is AddressSpace.GM and memref.type.rank == 1 and is_row_major(memref.type)
    )


class _Carried:
    """A variable for each scalar, and for each part of a memref that its type leaves open."""

    def __init__(
        self, f: Function, values: Sequence[ir.Value], initial: Sequence[ir.Value] = ()
    ) -> None:
        self._f = f
        self._types: dict[str, str] = {}
        self._slots: list[list[str | None]] = []
        for position, value in enumerate(values):
            name = f.origins.name(value)
            starts = self._parts(initial[position]) if initial else None
            slots: list[str | None] = []
            for k, (type, suffix) in enumerate(self._open_parts(value)):
                start = starts[k] if starts else None
                slots.append(type and f.code.variable(type, name + suffix, start))
                self._types[slots[-1] or ""] = type or ""
            self._slots.append(slots)

    @staticmethod
    def _open_parts(value: ir.Value) -> list[tuple[str | None, str]]:
        if not isinstance(value.type, ir.MemRefType):
            return [(c_type(element_of(value)), "")]
        sizes, strides, offset = static_layout(value.type)
        is_global = space_of(value) is AddressSpace.GM
        return [
            ("GM_ADDR", " pointer") if is_global else ("int64_t", " address"),
            ("int64_t" if offset is None else None, " offset"),
            *(
                ("int64_t" if n is None and not _is_pointer(value) else None, " size")
                for n in sizes
            ),
            *(("int64_t" if stride is None else None, " stride") for stride in strides),
        ]

    def _parts(self, value: ir.Value) -> list[str]:
        if (view := self._f.views.get(value)) is None:
            scalar = self._f.scalars[value]
            return [scalar if isinstance(scalar, str) else spell(scalar)]
        pointer, start = view.buffer.pointer, view.buffer.start
        place = f"{pointer} + {spell(start, Binding.PRODUCT)}" if pointer else spell(start)
        return [place.removesuffix(" + 0"), *map(spell, (view.offset, *view.sizes, *view.strides))]

    def receive(self, values: Sequence[ir.Value]) -> None:
        f = self._f
        for value, (first, *slots) in zip(values, self._slots, strict=True):
            assert first is not None
            if not isinstance(value.type, ir.MemRefType):
                f.scalars[value] = unknown(first, element_of(value))
                continue
            shape, steps, known = static_layout(value.type)
            offset, *axes = (
                (Number(slot) if slot else UNKNOWN_SIZE) if static is None else static
                for slot, static in zip(slots, (known, *shape, *steps), strict=True)
            )
            name, space, element = f.origins.name(value), space_of(value), stored_element(value)
            if space is AddressSpace.GM:
                buffer = Buffer(name, space, 0, pointer=first)
            else:
                size = room = f.memory_size(space)
                if value.type.has_static_shape and offset == 0 and None not in steps:
                    last = sum(((n or 0) - 1) * (s or 0) for n, s in zip(shape, steps, strict=True))
                    size = -(-(last + 1) * bits_of(element) // 8)
                buffer = Buffer(name, space, Number(first, 0, room, factor=32), size)
            sizes, strides = tuple(axes[: len(shape)]), tuple(axes[len(shape) :])
            f.views[value] = View(buffer, element, offset, sizes, strides)

    def send(self, values: Sequence[ir.Value]) -> None:
        """All at once: a variable that a later part reads is assigned last."""
        moves = [
            (slot, part)
            for value, slots in zip(values, self._slots, strict=True)
            for slot, part in zip(slots, self._parts(value), strict=True)
            if slot and slot != part
        ]
        code, delayed = self._f.code, []
        for position, (slot, part) in enumerate(moves):
            if any(slot in re.findall(r"\w+", later) for _, later in moves[position + 1 :]):
                delayed.append((slot, code.variable(self._types[slot], f"next {slot}", part)))
            else:
                code.add(f"{slot} = {part};")
        for slot, part in delayed:
            code.add(f"{slot} = {part};")


def _emit_block(f: Function, block: ir.Block, results: _Carried) -> None:
    *body, terminator = block.operations
    f.emit(body)
    results.send(list(terminator.operands))


@rule("scf.if")
def _if(f: Function, op: ir.OpView) -> None:
    results = _Carried(f, list(op.results))
    heads = (f"if ({spell(f.integer(op.operands[0]))})", "else")
    for head, block in zip(heads, blocks_of(op), strict=False):
        with f.code.block(head):
            _emit_block(f, block, results)
    results.receive(list(op.results))


@rule("scf.index_switch")
def _switch(f: Function, op: ir.OpView) -> None:
    results, (default, *blocks) = _Carried(f, list(op.results)), blocks_of(op)
    with f.code.block(f"switch ({spell(f.integer(op.operands[0]))})"):
        heads = [*(f"case {number}:" for number in op.attributes["cases"]), "default:"]
        for head, block in zip(heads, [*blocks, default], strict=True):
            with f.code.block(head):
                _emit_block(f, block, results)
                f.code.add("break;")
    results.receive(list(op.results))


@rule("scope.scope", "scf.execute_region")
def _scope(f: Function, op: ir.OpView) -> None:
    if len(blocks := blocks_of(op)) != 1:
        raise f.refusal("unless it has one block")
    results = _Carried(f, list(op.results))
    with f.code.block(""):
        _emit_block(f, blocks[0], results)
    results.receive(list(op.results))


@rule("scf.for")
def _for(f: Function, op: ir.OpView) -> None:
    if "unsignedCmp" in op.attributes:
        raise f.refusal("with unsigned bounds")
    [block], operands = blocks_of(op), list(op.operands)
    index, *arguments = block.arguments
    start, end, step = map(f.integer, operands[:3])
    hoist_rows(f, op)
    carried = _Carried(f, arguments, operands[3:])
    carried.receive(arguments)
    # In 64 bits, the last step cannot wrap around.
    name = f.code.name(f.origins.index_name(op) or "i")
    f.scalars[index] = _index(name, start, end, step)
    advance = f"++{name}" if step == 1 else f"{name} += {spell(step)}"
    test = f"{name} < {spell(end, Binding.SUM)}"
    with f.code.block(f"for (int64_t {name} = {spell(start)}; {test}; {advance})"):
        _emit_block(f, block, carried)
    f.code.release(name)
    carried.receive(list(op.results))


def _index(name: str, start: Index, end: Index, step: Index) -> Number:
    multiple = math.gcd(factor(start), factor(step)) or 1
    return Number(name, low(start), max(high(end) - 1, low(start)), multiple)


@rule("scf.while")
def _while(f: Function, op: ir.OpView) -> None:
    head, tail = blocks_of(op)
    carried = _Carried(f, list(head.arguments), list(op.operands))
    passed = _Carried(f, list(op.results))
    carried.receive(list(head.arguments))
    with f.code.block("while (true)"):
        *body, condition = head.operations
        f.emit(body)
        goes_on, *values = condition.operands
        passed.send(values)
        f.code.add(f"if (!{spell(f.integer(goes_on), Binding.ATOM)}) break;")
        passed.receive(list(tail.arguments))
        _emit_block(f, tail, carried)
    passed.receive(list(op.results))
