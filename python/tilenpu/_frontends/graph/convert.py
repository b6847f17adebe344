"""Turns a fused tensor program into `tile` kernels, and a host function that launches them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tilenpu._driver import Pass, remark, run_pipeline
from tilenpu._frontends.graph import views
from tilenpu._frontends.graph.elements import Elements
from tilenpu._frontends.graph.expressions import Kernel, Load, Node, Polynomial, axes_for
from tilenpu._frontends.graph.fuse import KERNEL
from tilenpu._frontends.graph.generics import Generic, is_shaped
from tilenpu._frontends.graph.host import Host, viewed
from tilenpu._frontends.graph.normalize import entry_of
from tilenpu._frontends.graph.scalar_kernel import launch_scalar
from tilenpu._frontends.graph.scatters import launch_scatter
from tilenpu._frontends.graph.shapes import Shape, require, require_equal
from tilenpu._frontends.graph.sorts import launch_sort
from tilenpu._ir import blocks_of, clone, erase_dead_ops, name_of, producer, users
from tilenpu._ir.arith import Expr
from tilenpu._support.errors import UnsupportedError
from tilenpu_dialects import erase, tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

_ALLOCATIONS = ("memref.alloc", "memref.alloca")
# These build nothing until their result is needed.
_LAZY_TENSORS = (
    *(*views.RESHAPES, *views.SLICES, *views.INSERTIONS),
    *("arith.constant", "tensor.empty", "tensor.from_elements", "tensor.splat"),
    *("tensor.bitcast", "tensor.gather", "tensor.pad"),
)
_COPIES = ("memref.copy", "bufferization.materialize_in_destination")
_LAZY_SCALARS = ("tensor.dim", "tensor.extract", "memref.dim")
_CONTROL_FLOW = ("scf.for", "scf.if", "scf.while")
_Kernels = dict[ir.Attribute, list[ir.OpView]]
_TERMINATORS = ("func.return", "scf.condition", "scf.yield")


@dataclass(frozen=True)
class ConvertGraphToTile(Pass, name="convert-graph-to-tile"):
    """Tiles each kernel to the chip's buffers and cores, and builds the host function.

    Expects: a program after `graph-fuse`.
    Guarantees: the module has constants, `tile` kernels of which no two are alike, and one
    `tile.host` function. That takes and returns dense memrefs where the program had tensors, and
    it only computes sizes and conditions, allocates and launches.
    """

    def run(self, module: ir.Operation) -> None:
        source = entry_of(module)
        body = blocks_of(source)[0]
        with ir.InsertionPoint(source), source.location:
            inputs = [_argument_type(type, source) for type in source.type.inputs]
            results = [_host_type(type, source) for type in source.type.results]
            attributes = dict(source.attributes.items())
            attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(inputs, results))
            attributes[tile.HOST] = ir.UnitAttr.get()
            function = ir.Operation.create("func.func", attributes=attributes, regions=1)
            _Conversion(Host(function)).convert(body, function.regions[0])
        erase(source)
        erase_dead_ops(module)
        run_pipeline(module, ["lower-affine,cse"])


def _host_type(type: ir.Type, op: ir.OpView) -> ir.Type:
    if isinstance(type, ir.RankedTensorType | ir.MemRefType):
        dense = ir.MemRefType.get(type.shape, _host_type(type.element_type, op))
        if isinstance(type, ir.RankedTensorType) or type == dense:
            return dense
    elif isinstance(type, ir.IntegerType | ir.FloatType | ir.IndexType):
        return type
    raise _refusal(op, type)


def _argument_type(type: ir.Type, op: ir.OpView) -> ir.Type:
    """A call makes the program's own arguments dense, whatever layout they declare."""
    if isinstance(type, ir.MemRefType) and name_of(op) == "func.func":
        type = ir.MemRefType.get(type.shape, type.element_type)
    return _host_type(type, op)


def _refusal(op: ir.OpView, type: ir.Type) -> UnsupportedError:
    return UnsupportedError.at(op, f"'{name_of(op)}' cannot be compiled with a value of {type}")


class _Conversion:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._postponed: dict[ir.Attribute, list[ir.Value]] = defaultdict(list)
        """For the kernel that may turn out to be attention, its scores and then its weights."""

    def convert(self, block: ir.Block, region: ir.Region) -> None:
        host, arguments = self._host, list(block.arguments)
        types = [_argument_type(argument.type, block.owner) for argument in arguments]
        new = region.blocks.append(*types, arg_locs=[each.location for each in arguments])
        kernels: _Kernels = defaultdict(list)
        for op in block.operations:
            if KERNEL in op.attributes:
                kernels[op.attributes[KERNEL]].append(op)
        with host.nested(new):
            self._bind(arguments, list(new.arguments))
            for op in block.operations:
                with op.location:
                    self._convert_op(op)
                    if KERNEL in op.attributes and op == kernels[op.attributes[KERNEL]][-1]:
                        self._launch(op.attributes[KERNEL], kernels)

    def _bind(self, values: Sequence[ir.Value], host_values: Sequence[ir.Value]) -> None:
        for value, host_value in zip(values, host_values, strict=True):
            self._host.values[value] = host_value
            if is_shaped(value):
                self._host.shapes.measure(value, host_value)

    def _convert_op(self, op: ir.OpView) -> None:
        host, name, operands = self._host, name_of(op), list(op.operands)
        for result in op.results:
            if isinstance(result.type, ir.UnrankedTensorType | ir.UnrankedMemRefType):
                raise _refusal(op, result.type)
        is_scalar = not any(map(is_shaped, op.results))
        if is_scalar and (name.startswith(("arith.", "math.")) or name in _LAZY_SCALARS):
            return
        if name == "linalg.generic" or name in (*_LAZY_TENSORS, *_ALLOCATIONS):
            self._define(op)
        elif name in (*_CONTROL_FLOW, *_TERMINATORS):
            self._convert_control(op)
        elif name == "graph.sort":
            launch_sort(op, host)
        elif name == "graph.scatter":
            launch_scatter(op, host)
        elif name == "cf.assert":
            require(host.scalar(operands[0]), op.attributes["msg"].value)
        elif name == "memref.get_global":
            self._bind([op.result], [clone(op, {}).result])
        elif name == "memref.load":
            point = list(map(host.shapes.size, operands[1:]))
            host.values[op.result] = host.read(operands[0], point)
        elif name == "memref.store":
            self._assign(operands[1], operands[0], operands[2:])
        elif name == "bufferization.to_tensor":
            buffer, place = host.new_place(operands[0])
            host.write(operands[0], place)  # as the memref may change later
            host.shapes.infer(op, self._reshaped)
            host.values[op.result] = buffer
        elif name in _COPIES and not op.results:
            self._copy(*operands)
        elif name != "memref.dealloc":
            raise UnsupportedError.at(op, f"'{name}' cannot be compiled")

    def _define(self, op: ir.OpView) -> None:
        host, name = self._host, name_of(op)
        host.shapes.infer(op, self._reshaped)
        if name in views.INSERTIONS and not _is_only_inserted([op.result], [op]):
            host.store([op.result])
        elif name in _ALLOCATIONS:
            host.values[op.result], _ = host.new_place(op.result)
        elif not op.results:
            self._update_memrefs(Generic(op))

    def _reshaped(self, op: ir.OpView) -> Shape:
        """The shape that a `tensor.reshape` is given as a tensor."""
        host, sizes = self._host, op.operands[1]
        listed = (
            sizes.owner.operands if name_of(producer(sizes)) == "tensor.from_elements" else None
        )

        def size(axis: int) -> Polynomial:
            if listed and str(listed[axis].type) in ("index", "i64"):
                return host.shapes.size(listed[axis])
            read = Expr(host.read(sizes, [Polynomial.of(axis)])).cast("index_cast", "index")
            return Polynomial.of(host.shapes.symbol(read.value))

        return [
            size(axis) if static < 0 else Polynomial.of(static)
            for axis, static in enumerate(shape_of(op.result))
        ]

    def _convert_control(self, op: ir.OpView) -> None:
        host = self._host

        def passed(value: ir.Value) -> ir.Value:
            if not is_shaped(value):
                is_condition = name_of(op) != "func.return" and str(value.type) == "i1"
                return host.scalar(value) if is_condition else host.datum(value)
            if name_of(op) != "func.return" and views.is_part_of_a_memref(value):
                raise UnsupportedError.at(op, f"'{name_of(op)}' cannot pass on a subview")
            type = _host_type(value.type, op)
            return viewed(host.buffer(value), host.shapes[value], type)

        operands = list(map(passed, op.operands))
        types = [_host_type(result.type, op) for result in op.results]
        attributes = dict(op.attributes.items())
        new = ir.Operation.create(name_of(op), types, operands, attributes, regions=len(op.regions))
        for region, new_region in zip(op.regions, new.regions, strict=True):
            for block in region.blocks:
                self.convert(block, new_region)
        self._bind(list(op.results), list(new.results))

    def _launch(self, number: ir.Attribute, kernels: _Kernels) -> None:
        members = kernels[number]
        host, root = self._host, Generic(members[-1])
        if not root.can_tile:
            for result, initial in zip(root.op.results, root.outputs, strict=True):
                buffer, place = host.new_place(result)
                host.write(initial, place)
                host.values[result] = buffer
            self._launch_scalar(root, list(root.op.results))
            return
        needed, postponed = _results_of(members), self._postponed.pop(number, [])
        later = _next_step_of_attention(members, kernels, postponed)
        if later and later[1] not in self._postponed:
            value, reader = later
            self._postponed[reader] = [*postponed, value]
            needed.remove(value)
        elif postponed and not (len(needed) == 1 and host.is_attention(needed[0])):
            for value in postponed:
                host.store([value])
        if needed and not _is_only_inserted(needed, members):
            host.store(needed)

    def _launch_scalar(self, generic: Generic, outputs: list[ir.Value]) -> None:
        launch_scalar(generic, outputs, self._host)
        reason = "its body has control flow, or its outputs are not indexed by plain loops"
        remark(generic.op, f"this runs as a scalar loop: {reason}")

    def _update_memrefs(self, generic: Generic) -> None:
        if not generic.can_tile:
            self._launch_scalar(generic, generic.outputs)
            return
        axes, point = axes_for(self._host.shapes[generic.outputs[0]])
        elements, stores = Elements(self._host, axes), {}
        for position, output in enumerate(generic.outputs):
            at = generic.beside(0, point, position)
            stores[_place(elements.at(output, at))] = elements.of_generic(generic, position, at)
        self._host.launch(Kernel(axes, stores))

    def _assign(self, memref: ir.Value, scalar: ir.Value, indices: Sequence[ir.Value]) -> None:
        elements, point = Elements(self._host), list(map(self._host.shapes.size, indices))
        self._host.launch(Kernel([], {_place(elements.at(memref, point)): elements.at(scalar)}))

    def _copy(self, source: ir.Value, target: ir.Value) -> None:
        shapes = self._host.shapes
        for sizes in zip(shapes[source], shapes[target], strict=True):
            require_equal(*sizes, "the sizes of the operands")
        self._host.write(source, lambda point: _place(Elements(self._host).at(target, point)))


def _results_of(members: Sequence[ir.OpView]) -> list[ir.Value]:
    """Those that other kernels read, the last first."""
    results = (result for op in reversed(members) for result in op.results)
    return [each for each in results if any(user not in members for user in _readers(each))]


def _only_reader(value: ir.Value, kernels: _Kernels) -> ir.Attribute | None:
    """The number of the one kernel of this block that reads it."""
    numbers = {op.attributes.get(KERNEL) for op in _readers(value)}
    return numbers.pop() if len(numbers) == 1 and numbers <= kernels.keys() else None


def _next_step_of_attention(
    members: Sequence[ir.OpView], kernels: _Kernels, postponed: Sequence[ir.Value]
) -> tuple[ir.Value, ir.Attribute] | None:
    """The result that may be attention's scores or its weights, and the kernel that reads it."""
    results = _results_of(members)
    reader = _only_reader(results[0], kernels) if results else None
    if reader is None or len(postponed) > 1:
        return None
    if postponed:
        return results[0], reader
    softmax = kernels[reader]
    weights, *others = _results_of(softmax) or [None]
    last = None if weights is None else _only_reader(weights, kernels)
    is_chain = (
        len(results) == 1
        and last is not None
        and all(any(Generic(op).is_contraction for op in ops) for ops in (members, kernels[last]))
        and sum(bool(Generic(op).reduced) for op in softmax) == 2
        and any(name_of(step) == "math.exp" for op in softmax for step in Generic(op).steps)
        and not _depends_on(results[0], softmax, others)
    )
    return (results[0], reader) if is_chain else None


def _depends_on(value: ir.Value, members: Sequence[ir.OpView], others: Sequence[ir.Value]) -> bool:
    """Whether the kernel computes any of the others from the value."""
    reached = {*_readers(value)}
    for op in members:
        if op in reached:
            reached.update(*map(_readers, op.results))
    return any(each.owner.opview in reached for each in others)


def _place(element: Node) -> Load:
    """An element of a memref is always in memory."""
    assert isinstance(element, Load)
    return element


def _readers(value: ir.Value) -> Iterator[ir.OpView]:
    """The ops that need a tensor's elements, directly or through ops that only move them."""
    for use in value.uses:
        op, name = use.owner.opview, name_of(use.owner)
        parent = op.operation.parent.opview
        if (
            name_of(parent) == "linalg.generic"
            and parent.results
            and KERNEL not in parent.attributes
        ):
            yield from _readers(parent.results[0])  # a dynamic broadcast
            continue
        generic = Generic(op) if name == "linalg.generic" else None
        if generic and generic.can_tile and not generic.reads(use.operand_number):
            continue
        is_move = generic and op.results and KERNEL not in op.attributes
        if is_move or (name in views.RESHAPES and not views.merges_axes(op)):
            for result in op.results:
                yield from _readers(result)
        elif name != "tensor.dim":
            yield op


def _is_only_inserted(needed: Sequence[ir.Value], members: Sequence[ir.OpView]) -> bool:
    """Such a kernel runs later, and writes straight into the larger tensor.

    A matrix product does not, as its rows there may be too short for the cube.
    """
    readers = [user for value in needed for user in users(value) if name_of(user) != "tensor.dim"]
    return (
        len(readers) == 1
        and name_of(readers[0]) in views.INSERTIONS
        and readers[0].operation.block == members[-1].operation.block
        and not any(KERNEL in op.attributes and Generic(op).is_contraction for op in members)
    )
