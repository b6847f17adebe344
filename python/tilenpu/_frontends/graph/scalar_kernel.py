"""The kernel that can run any `linalg.generic`: its loops and its body, on the scalar unit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tilenpu._frontends.graph.elements import Elements
from tilenpu._frontends.graph.expressions import Axis, Load, Polynomial
from tilenpu._frontends.graph.function import KernelFunction, from_memory, to_memory
from tilenpu._frontends.graph.generics import Generic, is_shaped
from tilenpu._frontends.graph.host import Host
from tilenpu._ir import before, build, clone, element_type, is_inside, name_of, replace, walk
from tilenpu._ir.arith import Expr, Index, dot, index_expr, index_value
from tilenpu._ir.control import loop_nest
from tilenpu._support.errors import UnsupportedError
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir

_READS = ("tensor.extract", "memref.load")
_OTHERS = ("memref.store", "linalg.index", "linalg.yield", "tensor.dim", "memref.dim", "cf.assert")


def launch_scalar(generic: Generic, outputs: Sequence[ir.Value], host: Host) -> None:
    """Updates `outputs`, which are stored and hold their initial values, in place."""
    for op in walk(generic.op):
        name = name_of(op)
        is_known = name in (*_READS, *_OTHERS) or name.startswith(("arith.", "math.", "scf."))
        if not is_known or any(map(is_shaped, op.results)):
            raise UnsupportedError.at(op, f"'{name}' cannot be compiled inside a 'linalg.generic'")
    operands = [*generic.operands[: generic.input_count], *outputs]
    inner = [value for op in walk(generic.op) for value in op.operands]
    outer = [value for value in inner if not is_inside(value, generic.op)]
    read = [value for k, value in enumerate(operands) if generic.reads(k) or value in outputs]
    places = {value: _Place.of(value, host) for value in (*read, *outer) if is_shaped(value)}
    scalars = {value: host.datum(value) for value in (*read, *outer) if not is_shaped(value)}

    function, sizes = KernelFunction(host.module), host.shapes.loop_sizes(generic)
    with function.building():
        shared = _independent_loops(generic)
        loops = dict(zip(shared, function.share_out([(sizes[k], 1) for k in shared]), strict=True))
        mapping = {
            value: Expr(function.argument(known)).cast("index_cast", value.type).value
            for value, known in scalars.items()
        }
        ordered = [loop for loop in range(generic.loop_count) if loop not in shared]
        with loop_nest([(0, function.index(sizes[loop])) for loop in ordered]) as indices:
            loops.update(zip(ordered, indices, strict=True))
            point = [index_value(loops[loop]) for loop in range(generic.loop_count)]
            _Body(function, places, point).build(generic, operands, mapping)
    host.launcher.launch(function, "scalar")


def _independent_loops(generic: Generic) -> list[int]:
    """Those whose iterations write different elements of every output."""
    outputs = range(generic.input_count, len(generic.operands))
    return [
        loop
        for loop in range(generic.loop_count)
        if outputs and all(loop in generic.loops_of(output) for output in outputs)
    ]


@dataclass(frozen=True)
class _Place:
    """Where a tensor or a memref is in memory."""

    buffer: ir.Value
    offset: Polynomial
    strides: Sequence[Polynomial]
    shape: Sequence[Polynomial]

    @classmethod
    def of(cls, value: ir.Value, host: Host) -> _Place:
        if isinstance(value.type, ir.RankedTensorType):
            host.buffer(value)
        axes = list(map(Axis, host.shapes[value]))
        load = Elements(host).at(value, list(map(Polynomial.of, axes)))
        assert isinstance(load, Load)
        offset = load.offset.where(set(axes).isdisjoint)
        return cls(load.buffer, offset, list(map(load.offset.factor_of, axes)), host.shapes[value])


@dataclass(frozen=True)
class _Body:
    function: KernelFunction
    places: dict[ir.Value, _Place]
    point: Sequence[ir.Value]

    def build(
        self, generic: Generic, operands: Sequence[ir.Value], mapping: dict[ir.Value, ir.Value]
    ) -> None:
        indices = [list(map(self._affine, expressions)) for expressions in generic.maps]
        for k, (value, argument) in enumerate(zip(operands, generic.arguments, strict=True)):
            if generic.reads(k):
                is_scalar = not is_shaped(value)
                mapping[argument] = mapping[value] if is_scalar else self._load(value, indices[k])
        copies = [clone(op, mapping) for op in generic.steps]
        for k, value in enumerate(generic.yielded, generic.input_count):
            self._store(mapping[value], operands[k], indices[k])
        for op in [nested for copy in copies for nested in (copy, *walk(copy))]:
            with before(op):
                values = self._lower(op)
            if values is not None:
                replace(op, values)

    def _affine(self, expression: ir.AffineExpr) -> ir.Value:
        map = ir.AffineMapAttr.get(ir.AffineMap.get(len(self.point), 0, [expression]))
        return build("affine.apply", self.point, ir.IndexType.get(), map=map)

    def _address(self, value: ir.Value, indices: Sequence[Index]) -> list[ir.Value]:
        place, index = self.places[value], self.function.index
        offset = dot(indices, map(index, place.strides), index(place.offset))
        return [self.function.argument(place.buffer), index_value(offset)]

    def _load(self, value: ir.Value, indices: Sequence[Index]) -> ir.Value:
        address = self._address(value, indices)
        stored = build("memref.load", address, element_type(address[0]))
        return from_memory(stored, element_type(value))

    def _store(self, element: ir.Value, value: ir.Value, indices: Sequence[Index]) -> None:
        operands = [to_memory(Expr(element)), *self._address(value, indices)]
        ir.Operation.create("memref.store", operands=operands)

    def _lower(self, op: ir.OpView) -> list[ir.Value] | None:
        name, operands = name_of(op), list(op.operands)
        if name in _READS:
            return [self._load(operands[0], operands[1:])]
        if name == "linalg.index":
            return [self.point[op.attributes["dim"].value]]
        if name in ("tensor.dim", "memref.dim"):
            size = index_expr(0)
            for axis, each in enumerate(self.places[operands[0]].shape):
                size = (
                    Expr(operands[1])
                    .equals(axis)
                    .select(index_expr(self.function.index(each)), size)
                )
            return [size.value]
        if name == "memref.store":
            self._store(operands[0], operands[1], operands[2:])
        elif name == "cf.assert":
            tile.AssertOp(operands[0], message=op.attributes["msg"].value)
        else:
            return None
        return []
