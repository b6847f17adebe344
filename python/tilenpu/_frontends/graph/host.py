"""The host function under construction: the buffer that holds each tensor, and each scalar."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from tilenpu._frontends.graph import views
from tilenpu._frontends.graph.elements import Elements, slice_point, source_point
from tilenpu._frontends.graph.expressions import (
    ZERO,
    Attend,
    Axis,
    Kernel,
    Load,
    Loop,
    Node,
    Polynomial,
    Reduce,
    Summary,
    Update,
    axes_for,
    dense_element,
    dense_strides,
    in_order,
    linear,
    product,
)
from tilenpu._frontends.graph.function import KernelFunction, Launcher, in_memory
from tilenpu._frontends.graph.generics import Generic
from tilenpu._frontends.graph.shapes import Shape, Shapes, on_host
from tilenpu._frontends.graph.summaries import PARTS, unshaped, wanted_of
from tilenpu._frontends.graph.tiles import build_tiled
from tilenpu._frontends.graph.tiling import Tiling
from tilenpu._ir import blocks_of, build, clone, element_type, is_elementwise, name_of, producer
from tilenpu._ir.arith import Expr
from tilenpu._ir.control import either
from tilenpu._targets import target_of
from tilenpu_dialects import mlir
from tilenpu_dialects.mlir import ir

Place = Callable[[Sequence[Polynomial]], Load]
"""Where the element with some coordinates goes."""


class Host:
    """Tensors and scalars are computed when first asked for. A tensor's buffer never changes."""

    def __init__(self, function: ir.Operation) -> None:
        self.module = function.parent
        self.launcher = Launcher(function)
        self.shapes = Shapes(self.scalar)
        self.values: ChainMap[ir.Value, ir.Value] = ChainMap()
        """The host's scalar or dense buffer, for each value of the source that has one."""
        self.target = target_of(self.module)
        self._summaries: ChainMap[tuple[ir.Value, str], Summary] = ChainMap()
        self._may_copy = True
        self._globals: dict[ir.Attribute, ir.Attribute] = {}

    @contextmanager
    def nested(self, block: ir.Block) -> Iterator[None]:
        """Builds in a block, whose values are out of reach afterwards."""
        self.values, self._summaries = self.values.new_child(), self._summaries.new_child()
        with ir.InsertionPoint(block):
            yield
        self.values, self._summaries = self.values.parents, self._summaries.parents

    def is_stored(self, value: ir.Value) -> bool:
        return value in self.values

    def scalar(self, value: ir.Value) -> ir.Value:
        if value not in self.values:
            op = value.owner.opview
            with op.location:
                self.values.update(zip(op.results, self._compute_scalars(op), strict=True))
        return self.values[value]

    def datum(self, value: ir.Value) -> ir.Value:
        """A scalar that is no size or condition. The device does any arithmetic on data for it."""
        if is_elementwise(producer(value)) and str(value.type) != "index":
            node = Elements(self).at(value)
            is_data = any(isinstance(each, Load) for each in in_order([node]))
            if is_data or isinstance(value.type, ir.FloatType):
                result = self.copy(node, []).buffer
                return build("memref.load", [result, on_host(ZERO)], value.type)
        return self.scalar(value)

    def _compute_scalars(self, op: ir.OpView) -> Sequence[ir.Value]:
        name, operands = name_of(op), list(op.operands)
        if name == "tensor.extract":
            return [self.read(operands[0], list(map(self.shapes.size, operands[1:])))]
        if name in ("tensor.dim", "memref.dim"):
            sizes, axis = list(map(on_host, self.shapes[operands[0]])), self.scalar(operands[1])
            chosen = sizes[0]
            for other, size in enumerate(sizes[1:], 1):
                chosen = Expr(axis).equals(other).select(Expr(size), Expr(chosen)).value
            return [chosen]
        return list(clone(op, {value: self.scalar(value) for value in operands}).results)

    def read(self, value: ir.Value, point: Sequence[Polynomial]) -> ir.Value:
        """One element, for the host."""
        return build("memref.load", self.address(value, point), element_type(value))

    def address(self, value: ir.Value, point: Sequence[Polynomial]) -> list[ir.Value]:
        """The memref that holds an element, and its indices there."""
        op = producer(value)
        while op is not None and name_of(op) in (*views.RESHAPES, *views.SLICES):
            if self.is_stored(value) or views.merges_axes(op):
                break
            value, point = op.operands[0], source_point(op, point, self.shapes)
            op = producer(value)
        shape = self.shapes[value]
        flat = ir.MemRefType.get([ir.ShapedType.get_dynamic_size()], element_type(value))
        index = on_host(linear(point, dense_strides(shape)))
        return [viewed(self.buffer(value), [product(shape)], flat), index]

    def buffer(self, value: ir.Value) -> ir.Value:
        """A buffer that starts with the value's elements, in row-major order."""
        if value not in self.values:
            op = value.owner.opview
            with op.location:
                if name_of(op) in views.RESHAPES:
                    self.values[value] = self.buffer(op.operands[0])
                elif name_of(op) == "arith.constant" and views.uniform_value(op) is None:
                    self.values[value] = self._constant(op.attributes["value"])
                else:
                    self.store([value])
        return self.values[value]

    def _constant(self, elements: ir.Attribute) -> ir.Value:
        type = ir.MemRefType.get(elements.type.shape, elements.type.element_type)
        if elements not in self._globals:
            with ir.InsertionPoint.at_block_begin(blocks_of(self.module)[0]):
                name = self.launcher.unique_name("constant")
                mlir.memref.GlobalOp(
                    name, type, sym_visibility="private", initial_value=elements, constant=True
                )
            self._globals[elements] = ir.FlatSymbolRefAttr.get(name)
        return mlir.memref.GetGlobalOp(type, self._globals[elements]).result

    def allocate(self, shape: Shape, element: ir.Type) -> ir.Value:
        in_memory(element)
        count = product(shape)
        if count.number is not None:
            return mlir.memref.AllocOp(ir.MemRefType.get([count.number], element), [], []).result
        type = ir.MemRefType.get([ir.ShapedType.get_dynamic_size()], element)
        return mlir.memref.AllocOp(type, [on_host(count)], []).result

    def new_place(self, value: ir.Value) -> tuple[ir.Value, Place]:
        shape = self.shapes[value]
        buffer = self.allocate(shape, element_type(value))
        return buffer, lambda point: dense_element(buffer, shape, point)

    def store(self, values: Sequence[ir.Value]) -> None:
        """Computes the first tensor into a new buffer, and the others in the same launch if they
        are computed on the way, or else in launches of their own.
        """
        first, *others = values
        buffer, place = self.new_place(first)
        self.write(first, place, others)
        self.values[first] = buffer
        if rest := [value for value in others if not self.is_stored(value)]:
            self.store(rest)

    def write(self, value: ir.Value, place: Place, others: Sequence[ir.Value] = ()) -> None:
        """Computes a tensor straight into its place, which may be part of a larger one."""
        insertions = []
        while not self.is_stored(value) and name_of(producer(value)) in views.INSERTIONS:
            insertions.append(value.owner.opview)
            value = value.owner.operands[1]
        if name_of(producer(value)) != "tensor.empty":
            self._write_whole(value, place, others)
        for op in reversed(insertions):
            with op.location:
                self._insert(op, place)

    def _insert(self, op: ir.OpView, place: Place) -> None:
        part, _, *indices = op.operands

        def inside(point: Sequence[Polynomial]) -> Load:
            """The part's start is an argument, so that parts of one shape can share a kernel."""
            if name_of(op) == "tensor.insert":
                element = place(list(map(self.shapes.size, indices)))
            else:
                element = place(slice_point(op, part, point, self.shapes))
            start = element.offset.where(lambda monomial: not monomial)
            given = Polynomial.of(self.shapes.symbol(on_host(start)))
            return Load(element.buffer, element.offset - start + given)

        if name_of(op) == "tensor.insert":
            self.launch(Kernel([], {inside([]): Elements(self).at(part)}))
        else:
            self.write(part, inside)

    def _write_whole(self, value: ir.Value, place: Place, others: Sequence[ir.Value]) -> None:
        if product(self.shapes[value]).number == 0:
            return
        axes, point = axes_for(self.shapes[value])
        elements = Elements(self, axes)
        stores = {place(point): elements.at(value, point)}
        for other in others:
            if other.owner == value.owner:
                elements.at(
                    other,
                    Generic(value.owner).beside(value.result_number, point, other.result_number),
                )
        kernel, buffers = Kernel(axes, stores), {}
        shared, available = set(kernel.independent_axes), set(kernel.all_axes)
        for other in others:
            for at in elements.points_of(other):
                shape = self.shapes[other]
                offset = linear(at, dense_strides(shape))
                if shared <= offset.axes <= available and offset.counts_to(product(shape)):
                    buffers[other], other_place = self.new_place(other)
                    stores[other_place(at)] = elements.at(other, at)
                    break
        self.launch(Kernel(axes, stores), summarised=(value, elements.at(value, point)))
        self.values.update(buffers)

    def summary(self, value: ir.Value, combiner: str) -> Summary:
        """It takes a launch, unless the kernel that stored the tensor has left it."""
        buffer, source = self.buffer(value), unshaped(value)
        if (source, combiner) not in self._summaries:
            axes = [Axis(product(self.shapes[value]))]
            self.launch(Kernel(axes, {}), (source, Load(buffer, Polynomial.of(axes[0]))))
        return self._summaries[source, combiner]

    def is_attention(self, value: ir.Value) -> bool:
        """Whether one kernel can compute the tensor, with a softmax in it that is not stored."""
        axes, point = axes_for(self.shapes[value])
        self._may_copy = False
        try:
            nodes = in_order([Elements(self, axes).at(value, point)])
        except _WouldCopy:
            return False
        finally:
            self._may_copy = True
        return sum(isinstance(node, Attend) for node in nodes) == 1

    def copy(self, node: Node, axes: Sequence[Axis]) -> Load:
        """The same elements from a new buffer, which is dense along the axes."""
        if not self._may_copy:
            raise _WouldCopy
        shape = [axis.size for axis in axes]
        place = dense_element(self.allocate(shape, node.type), shape, map(Polynomial.of, axes))
        self.launch(Kernel(axes, {place: node}))
        return place

    def launch(self, kernel: Kernel, summarised: tuple[ir.Value, Node] | None = None) -> None:
        """`summarised` is a tensor that the kernel computes whole, and its element."""
        if any(axis.size.number == 0 for axis in kernel.axes):
            return
        wanted = dict.fromkeys(wanted_of(summarised[0])) if summarised else {}
        if summarised and wanted:
            kernel = replace(kernel, summarised=summarised[1])
        tiling, summaries = Tiling(kernel, self.target), []
        if summarised and wanted and tiling.has_one_tile_each:
            value, node = summarised
            count = Polynomial.of(PARTS * tiling.cores)
            for combiner in wanted:
                summaries.append(Summary(combiner, self.allocate([count], node.type)))
                self._summaries[value, combiner] = summaries[-1]

        def launch(tiling: Tiling) -> None:
            function = KernelFunction(self.module)
            build_tiled(kernel, tiling, function, summaries)
            self.launcher.launch(function, _kind_of(kernel))

        if keys := tiling.dynamic_keys:
            is_short = Expr(on_host(keys.size)) <= tiling.tile(keys)
            short = Tiling(kernel, self.target, keys)
            either(is_short.value, lambda: launch(short), lambda: launch(tiling))
        else:
            launch(tiling)


class _WouldCopy(Exception):
    pass


def _kind_of(kernel: Kernel) -> str:
    nodes = kernel.nodes
    if any(isinstance(node, Attend) for node in nodes):
        return "attention"
    if any(isinstance(node, Reduce) and node.factors for node in nodes):
        return "matmul"
    if any(isinstance(node, Update) for node in kernel.stores):
        return "scatter"
    if not kernel.stores or any(isinstance(node, Loop) for node in nodes):
        return "reduce"
    values = kernel.stores.values()
    if all(isinstance(node, Load) for node in values):
        return "copy"
    return "elementwise" if any(node.operands for node in values) else "fill"


def viewed(buffer: ir.Value, shape: Shape, type: ir.Type) -> ir.Value:
    """The start of a buffer, as a dense memref of another type."""
    if buffer.type == type and type.has_static_shape:
        return buffer
    dynamic = ir.ShapedType.get_dynamic_stride_or_offset()
    static_sizes = list(type.shape)
    static_strides, _ = type.get_strides_and_offset()
    sizes = [on_host(size) for size, n in zip(shape, static_sizes, strict=True) if n < 0]
    strides = dense_strides(shape)
    steps = [on_host(step) for step, n in zip(strides, static_strides, strict=True) if n == dynamic]
    return mlir.memref.ReinterpretCastOp(
        type, buffer, [], sizes, steps, [0], static_sizes, static_strides
    ).result
