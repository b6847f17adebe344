"""Builds a function and its one call together."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence

from tilenpu._builders.instructions import flat
from tilenpu._builders.masks import bytes_to_mask, is_mask, mask_to_bytes
from tilenpu._builders.views import empty
from tilenpu._hivm.entry import in_global_memory
from tilenpu._hivm.functions import function_name, set_core_type, update_signature
from tilenpu._ir import blocks_of, element_type, is_memref, is_tile, name_of, producer, reshape
from tilenpu_dialects import hivm, outlined
from tilenpu_dialects.mlir import ir


class Outliner:
    """A function beside `kernel`, which gains an argument for each value that its body asks for.

    The body sees a tile as a flat, dense, aligned buffer in UB, and a mask as one of bytes.
    """

    def __init__(
        self, kernel: ir.OpView, kind: str, attributes: Mapping[str, ir.Attribute]
    ) -> None:
        own = {
            "sym_name": ir.StringAttr.get(_unused_name(kernel, kind)),
            "function_type": ir.TypeAttr.get(ir.FunctionType.get([], [])),
            outlined.FUNCTION: ir.UnitAttr.get(),
        }
        self.function = ir.Operation.create(
            "func.func", attributes={**own, **attributes}, regions=1, ip=ir.InsertionPoint(kernel)
        ).opview
        set_core_type(self.function, hivm.FuncCoreType.AIV)
        self._block = self.function.regions[0].blocks.append()
        self._end = ir.Operation.create("func.return", ip=ir.InsertionPoint(self._block))
        self._inputs: dict[ir.Value, ir.Value] = {}
        self._updated: set[ir.Value] = set()
        self._constants: dict[ir.Value, ir.Value] = {}
        self._outputs: dict[ir.Value, ir.Type] = {}

    @property
    def body(self) -> ir.InsertionPoint:
        return ir.InsertionPoint(self._end)

    def read(self, value: ir.Value) -> ir.Value:
        """What the body calls a tile, a scalar or a base in GM of the kernel."""
        if name_of(producer(value)) == "arith.constant" and not is_tile(value):
            if value not in self._constants:
                start = ir.InsertionPoint.at_block_begin(self._block)
                self._constants[value] = value.owner.operation.clone(ip=start).result
            return self._constants[value]
        if value not in self._inputs:
            is_base = is_memref(value) and value.type.memory_space is None
            type = in_global_memory(value.type) if is_base else value.type
            self._inputs[value] = self._argument(_buffer(type) if is_tile(value) else type)
        return self._inputs[value]

    def update(self, base: ir.Value) -> ir.Value:
        """As `read`, for a base in GM that the body writes."""
        self._updated.add(base)
        return self.read(base)

    def output(self, type: ir.Type) -> ir.Value:
        """A buffer for the body to fill with a tile of this type, or to use as scratch space."""
        buffer = self._argument(_buffer(type))
        self._outputs[buffer] = type
        return buffer

    def call(
        self,
        attributes: Mapping[str, ir.Attribute],
        overwrites: Iterable[tuple[ir.Value, ir.Value]] = (),
        fence: bool = False,
    ) -> dict[ir.Value, ir.Value]:
        """Builds the call at the insertion point, and returns the tile that each output becomes.

        `overwrites` pairs buffers from `output` with those from `read` whose bytes they may take.
        The finished `func.call` has the attributes.
        """
        sources = [value for value in self._inputs if value not in self._updated]
        updated = [value for value in self._inputs if value in self._updated]
        inputs, outputs = [self._inputs[value] for value in sources], list(self._outputs)
        op = outlined.CallOp(
            src=[flat(mask_to_bytes(value) if is_mask(value) else value) for value in sources],
            updates=updated,
            dst=[empty(buffer.type.shape, element_type(buffer)) for buffer in outputs],
            callee=function_name(self.function),
            overwrites=tuple(n for o, i in overwrites for n in (outputs.index(o), inputs.index(i))),
            fence=fence,
            attributes=attributes,
        )
        tiles = {
            buffer: _as_tile(result, type)
            for (buffer, type), result in zip(self._outputs.items(), op.results, strict=True)
        }
        self._order_arguments([*inputs, *(self._inputs[value] for value in updated), *outputs])
        return tiles

    def _argument(self, type: ir.Type) -> ir.Value:
        return self._block.add_argument(type, self.function.location)

    def _order_arguments(self, arguments: Sequence[ir.Value]) -> None:
        """Arguments can only be appended, so each is made again."""
        for argument in arguments:
            argument.replace_all_uses_with(self._argument(argument.type))
        for _ in arguments:
            self._block.erase_argument(0)
        update_signature(self.function, [])


def _unused_name(kernel: ir.OpView, kind: str) -> str:
    symbols, prefix = ir.SymbolTable(kernel.parent), f"{function_name(kernel)}_{kind}_"
    numbers = range(len(blocks_of(kernel.parent)[0].operations))
    return f"{prefix}{bisect_left(numbers, True, key=lambda n: f'{prefix}{n}' not in symbols)}"


def _buffer(tile: ir.Type) -> ir.Type:
    element = ir.Type.parse("i8") if str(tile.element_type) == "i1" else tile.element_type
    space = hivm.AddressSpace.UB.attribute
    return ir.MemRefType.get([math.prod(tile.shape)], element, memory_space=space)


def _as_tile(stored: ir.Value, type: ir.Type) -> ir.Value:
    value = reshape(stored, type.shape)
    return value if value.type == type else bytes_to_mask(value)
