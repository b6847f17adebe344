"""Lowers the cube core's side of a kernel to `hivm`."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, replace

from tilenpu._analysis.control_flow import FOR_BOUNDS
from tilenpu._analysis.integers import symbolic
from tilenpu._builders.addresses import Axis, axes_of, global_view
from tilenpu._builders.memrefs import allocate
from tilenpu._builders.views import as_tile, flat_view, window
from tilenpu._driver import Pass
from tilenpu._hivm.entry import place_in_global_memory
from tilenpu._ir import (
    RARE,
    before,
    blocks_of,
    constant,
    constant_of,
    element_type,
    erase_dead_ops,
    kernels,
    name_of,
    reshape,
    walk,
)
from tilenpu._ir.arith import (
    Index,
    index_value,
    known,
    maximum,
    minimum,
    mul,
    sub,
)
from tilenpu._ir.control import loop, when
from tilenpu._passes.buffer_instructions import ON_SCALARS
from tilenpu._passes.cube.capabilities import (
    TooWideError,
    longest_side,
)
from tilenpu._passes.cube.deep_loops import DeepLoop, Factor, take_marked_plan
from tilenpu._passes.cube.direct_paths import Crossing, crossing_of, send_to_cube
from tilenpu._passes.cube.extents import StoredParts
from tilenpu._passes.cube.fractals import GRANULE, Fractals, as_stored, whole_granules
from tilenpu._passes.cube.operands import bounded_depth, each_matrix, fetch, load_deep
from tilenpu._passes.cube.row_strides import move_rows
from tilenpu._passes.memory.multi_buffer import mark_copies
from tilenpu._targets import target_of
from tilenpu_dialects import erase, hivm, tile
from tilenpu_dialects.hivm.granules import FRACTAL_ROWS, round_up
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of


@dataclass(frozen=True)
class LowerDots(Pass, name="convert-dots-to-hivm"):
    """Lowers the ops marked `tile.cube` to `nd2nz`, `mmadL1` and `fixpipe`.

    Expects: `tile` kernels after `tile-place-dots`.
    Guarantees: no marked op remains. Matrices are fractals in L1 and L0C buffers, padded with
    zeros where they are masked, and loops carry no accumulators. A tile that crosses between the
    cores goes from L0C to UB, or from UB to L1, if the chip can; a remark says why one does not.
    A loop that `tile-deepen-loops` has marked takes several iterations at once.
    """

    def run(self, module: ir.Operation) -> None:
        for kernel in kernels(module):
            if tile.MIXED in kernel.attributes or tile.CUBE in kernel.attributes:
                _require_room_in_l0(kernel)
                place_in_global_memory(kernel)
                lowering = _Lowering(kernel)
                lowering.lower_nested(kernel)
                for op in reversed(lowering.replaced):
                    erase(op)
                for workspace in lowering.bypassed:
                    erase(workspace)
                if lowering.has_indices:
                    erase_dead_ops(kernel)
                for carried in lowering.flags:
                    carried.set_type(ir.IntegerType.get_signless(1))


def _require_room_in_l0(kernel: ir.OpView) -> None:
    for op in walk(kernel):
        if isinstance(op, tile.DotOp) and tile.CUBE in op.attributes:
            side, element = max(shape_of(op.result)[-2:]), element_type(op.lhs)
            if side > (most := longest_side(target_of(op), element)):
                message = f"L0A and L0B take up to {most} rows or columns of {element}"
                raise TooWideError.at(op, f"{message}, but this has {side}")


@dataclass(frozen=True)
class _Accumulator:
    fractals: Fractals
    shape: list[Index]
    """Of the part that is computed."""
    bias: ir.Value | None
    is_fresh: ir.Value
    """True until the first product, which overwrites the buffer instead of adding to it."""
    relu: bool = False


class _Lowering:
    def __init__(self, kernel: ir.OpView) -> None:
        self._is_shared = tile.SHARED_VECTOR_WORK in kernel.attributes
        self._stored = StoredParts(kernel)
        self.replaced: list[ir.OpView] = []
        self.bypassed: list[ir.OpView] = []
        self.flags: list[ir.Value] = []
        self.has_indices = False
        self._matrices: dict[ir.Value, Fractals] = {}
        self._rows: dict[ir.Value, ir.Value] = {}
        self._accumulators: dict[ir.Value, _Accumulator] = {}
        self._starts: dict[ir.Value, ir.Value | None] = {}

    def lower_nested(self, parent: ir.OpView) -> None:
        for block in blocks_of(parent):
            for op in list(block.operations):
                if ON_SCALARS in op.attributes:
                    self.has_indices = True
                elif tile.CUBE in op.attributes:
                    with before(op):
                        self._lower(op)
                    self.replaced.append(op)
                elif name_of(op) == "scf.for":
                    self._lower_loop(op)
                else:
                    self.lower_nested(op)

    def _lower(self, op: ir.OpView) -> None:
        match name_of(op):
            case "tile.load" if self._is_bias(op.result):
                self._rows[op.result] = self._load_row(op)
            case "tile.load":
                self._matrices[op.result] = self._load(op)
            case "tile.reshape":
                self._rows[op.result] = self._rows[op.source]
            case "tile.transpose":
                source = self._matrices[op.source]
                self._matrices[op.result] = replace(source, transposed=not source.transposed)
            case "tile.broadcast":
                self._starts[op.result] = self._rows[op.source]
            case "tensor.splat":
                self._starts[op.result] = None
            case "tile.dot":
                self._accumulators[op.result] = self._multiply(op)
            case "tile.store":
                self._store(op)
            case "arith.cmpf":
                pass  # Half of a ReLU, which the select stands for.
            case name:
                [total] = filter(None, map(self._accumulators.get, op.operands))
                relu = total.relu or name != "arith.truncf"
                self._accumulators[op.result] = replace(total, relu=relu)

    @staticmethod
    def _is_bias(value: ir.Value) -> bool:
        return any(name_of(use.owner) in ("tile.reshape", "tile.broadcast") for use in value.uses)

    def _crossing(self, op: tile.AccessOp) -> Crossing | None:
        """If there is one, the caller stands in for both of its ends."""
        if crossing := crossing_of(op, self._is_shared):
            self.replaced.append(crossing.access)
            self.bypassed.append(op.base.owner)
        return crossing

    def _load(self, op: tile.LoadOp) -> Fractals:
        element = element_type(op.result)
        if crossing := self._crossing(op):
            fractals = Fractals.allocate(shape_of(op.result), element, hivm.AddressSpace.L1)
            send_to_cube(
                crossing, as_stored(crossing.access.tile), fractals.buffer, fractals.height
            )
            return fractals
        return fetch(op, axes_of(op), self._stored.of_operand(op, op))

    def _load_row(self, op: tile.LoadOp) -> ir.Value:
        row, element = axes_of(op)[-1], element_type(op.result)
        buffer = allocate([1, round_up(row.size, FRACTAL_ROWS)], element, hivm.AddressSpace.L1)
        if crossing := self._crossing(op):
            send_to_cube(crossing, crossing.access.tile, buffer, height=1)
            return buffer
        zero = constant(0, element)
        hivm.VBrcOp(src=zero, dst=flat_view(buffer))
        source = global_view(op.base, known(op.offset), [Axis(1, row.size, 0, 1, False), row])
        destination = window(buffer, [0, 0], [1, row.upper])
        hivm.LoadOp(source, destination, pad_mode=hivm.PadMode.VALUE, pad_value=zero)
        return buffer

    def _accumulator(self, value: ir.Value, total: ir.Value) -> _Accumulator:
        """What a dot or a loop adds to, to give `total`. Each use of a start is a new buffer."""
        if value not in self._starts:
            return self._accumulators[value]
        shape: list[Index] = [*shape_of(value)]
        fractals = Fractals.allocate(shape_of(value), element_type(value), hivm.AddressSpace.L0C)
        stored = self._stored.of_accumulator(total, total.owner)
        fractals = fractals.packed(stored.get(0))
        if fractals.used_rows is not None:
            shape[0] = fractals.used_rows
        if 1 in stored and shape_of(value)[1] > GRANULE:
            shape[1] = minimum(whole_granules(stored[1]), shape[1])
        return _Accumulator(fractals, shape, self._starts[value], constant(1, "i1"))

    def _multiply(self, op: tile.DotOp) -> _Accumulator:
        total = self._accumulator(op.acc, op.result)
        _mmad(self._matrices[op.lhs], self._matrices[op.rhs], shape_of(op.lhs)[-1], total)
        return replace(total, is_fresh=constant(0, "i1"))

    def _lower_loop(self, op: ir.OpView) -> None:
        """In place of an accumulator, the loop carries whether it is still fresh."""
        body = blocks_of(op)[0]
        carried = [
            position
            for position, initial in enumerate(op.operands[FOR_BOUNDS:])
            if initial in self._starts or initial in self._accumulators
        ]
        for position in carried:
            with before(op):
                total = self._accumulator(op.operands[FOR_BOUNDS + position], op.results[position])
            op.operands[FOR_BOUNDS + position] = total.is_fresh
            argument = body.arguments[1 + position]
            self._accumulators[argument] = replace(total, is_fresh=argument)
        if deep := take_marked_plan(op):
            self._lower_deep(deep)
        else:
            self.lower_nested(op)
        lower, upper = op.operands[:2]
        always_runs = bool(carried) and symbolic(lower).range.high < symbolic(upper).range.low
        end = body.operations[-1]
        for position in carried:
            total, result = self._accumulators[end.operands[position]], op.results[position]
            end.operands[position] = total.is_fresh
            self.flags += [result, body.arguments[1 + position]]
            with before(op):
                settled = always_runs and constant_of(total.is_fresh) == 0
                is_fresh = constant(0, "i1") if settled else result
            self._accumulators[result] = replace(total, is_fresh=is_fresh)

    def _lower_deep(self, deep: DeepLoop) -> None:
        depth, parts = deep.lengthen_steps(), 2 if deep.halved else 1
        size = deep.depth // parts
        with before(deep.dots[-1]):
            depth = bounded_depth(deep.factors.values(), depth)
            depths = [minimum(maximum(sub(depth, i * size), 0), size) for i in range(parts)]
            loaded: dict[Factor, list[Fractals]] = {factor: [] for factor in deep.factors.values()}
            needed = {each: self._stored.of_operand(each.load, deep.loop) for each in loaded}
            for factor in (each for each in loaded if each not in deep.halved):
                whole = load_deep(factor, 0, deep.depth, depth, needed[factor])
                loaded[factor] = [replace(whole, batch=parts, only=i) for i in range(parts)]
            # The first products need not wait for the second halves, which are loaded last.
            for i, factor in itertools.product(range(parts), deep.halved):
                loaded[factor].append(load_deep(factor, i * size, size, depths[i], needed[factor]))
                mark_copies(loaded[factor][i].buffer, 1)
            for i, dot in itertools.product(range(parts), deep.dots):
                lhs, rhs = (loaded[deep.factors[operand]][i] for operand in (dot.lhs, dot.rhs))
                total = self._accumulators[dot.result if i else dot.acc]
                _mmad(lhs, rhs, depths[i], total)
                self._accumulators[dot.result] = replace(total, is_fresh=constant(0, "i1"))
        self.replaced += (op for op in walk(deep.loop) if tile.CUBE in op.attributes)

    def _store(self, op: tile.StoreOp) -> None:
        total = self._accumulators[op.value]
        if constant_of(total.is_fresh) != 0:
            with when(total.is_fresh):
                ir.InsertionPoint.current.block.owner.attributes[RARE] = ir.UnitAttr.get()
                _initialize(total)
        if crossing := self._crossing(op):
            received = crossing.access.tile
            received.replace_all_uses_with(_send_to_vector(total, received, crossing.split))
            return
        with each_matrix(op, axes_of(op)) as (index, destination, extent):
            move_rows(
                destination,
                total.fractals.matrix(index, extent),
                lambda rows, tiles: _fixpipe(total, tiles, rows),
            )


def _send_to_vector(total: _Accumulator, like: ir.Value, split: hivm.DualDstMode) -> ir.Value:
    *batch, rows, columns = shape = shape_of(like)
    buffer = allocate([math.prod(batch) * rows, columns], element_type(like))
    with loop(0, math.prod(batch)) as index:
        destination = window(buffer, [mul(index, rows), 0], [rows, columns])
        _fixpipe(total, total.fractals.matrix(index), destination, split)
    return reshape(as_tile(buffer), shape)


def _fixpipe(
    total: _Accumulator,
    source: ir.Value,
    destination: ir.Value,
    split: hivm.DualDstMode = hivm.DualDstMode.NO_DUAL,
) -> None:
    hivm.FixpipeOp(
        source,
        destination,
        dma_mode=hivm.FixpipeLayout.NZ2ND,
        dual_dst_mode=split,
        pre_quant=hivm.NARROWINGS.get(str(element_type(destination))),
        pre_relu=hivm.PreRelu.NORMAL_RELU if total.relu else None,
    )


def _mmad(lhs: Fractals, rhs: Fractals, depth: Index, total: _Accumulator) -> None:
    *_, rows, columns = total.shape
    lhs, rhs = lhs.as_factor(), rhs.as_factor()
    with loop(0, total.fractals.batch) as index:
        hivm.MmadL1Op(
            a=lhs.matrix(index),
            b=rhs.matrix(index),
            c=total.fractals.matrix(index),
            init_condition=total.is_fresh,
            real_m=index_value(rows),
            real_k=index_value(depth),
            real_n=index_value(columns),
            per_channel_bias=total.bias,
            a_transpose=lhs.transposed,
            b_transpose=rhs.transposed,
        )


def _initialize(total: _Accumulator) -> None:
    """After a loop that never ran, only a product of zeros can give L0C its starting value."""
    blocks, row_blocks, height, width = shape_of(total.fractals.buffer)
    batch, rows = [total.fractals.batch], row_blocks * height
    columns = blocks // total.fractals.batch * width
    is_float = isinstance(element_type(total.fractals.buffer), ir.FloatType)
    element = ir.Type.parse("f16" if is_float else "i8")
    lhs, rhs = (
        Fractals.allocate([*batch, *shape], element, hivm.AddressSpace.L1)
        for shape in ([rows, 1], [1, columns])
    )
    lhs.clear()
    rhs.clear()
    _mmad(lhs, rhs, 1, total)
