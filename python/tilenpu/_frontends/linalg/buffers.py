"""The pass that turns a kernel's memrefs into tiles and into accesses of global memory."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tilenpu import _ir
from tilenpu._driver import Pass, remark
from tilenpu._frontends.linalg import abi, computations
from tilenpu._frontends.linalg.atomics import atomic_of
from tilenpu._frontends.linalg.reductions import is_undefined
from tilenpu._frontends.linalg.state import (
    KernelState,
    is_view,
    refuse_views,
    touches_views,
)
from tilenpu._frontends.linalg.views import (
    Frame,
    Global,
    Local,
    kept_axes,
    unsupported,
)
from tilenpu._frontends.triton.affine import base_type
from tilenpu._frontends.triton.calls import functions_of
from tilenpu._frontends.triton.forms import choose
from tilenpu._frontends.triton.translator import kernel_body
from tilenpu._ir import is_memref
from tilenpu._ir.arith import Expr, index_value
from tilenpu_dialects import erase, hivm, tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of


@dataclass(frozen=True)
class LowerBuffers(Pass, name="linalg-lower-buffers"):
    """Turns Triton-Ascend's kernels into `tile` kernels, whose local buffers are values.

    A copy between a view of an argument and part of a buffer is one bounded access. A buffer
    whose address is needed, as when a loop carries it, lives in the workspace, with a remark.

    Expects: functions marked `global_kernel`, with no calls, and of hfusion only atomics.
    Guarantees: memrefs are only the bases of accesses, and linalg ops are on static tensors.
    """

    def run(self, module: ir.Operation) -> None:
        for function in functions_of(module).values():
            if abi.KERNEL in function.attributes:
                _Kernel(function).translate()
                erase(function)


class _Kernel(KernelState):
    def translate(self) -> None:
        old = kernel_body(self.function)
        entry, arguments = abi.start_kernel(self.function)
        with ir.InsertionPoint(entry), self.function.location:
            for before, after in arguments.items():
                if is_memref(before):
                    self.forms[before] = abi.view_of_argument(before, after)
                else:
                    self.values[before] = after
            ir.Operation.create("func.return", loc=self.translate_block(old).location)

    def translate_if(self, op: ir.OpView) -> None:
        """Triton-Ascend pads a buffer only if a copy will not fill it. Padding what is undefined
        is never wrong, and the load that follows makes the same test."""
        ops = [nested for block in _ir.blocks_of(op) for nested in block.operations]
        if list(map(_ir.name_of, ops)) == ["linalg.fill", "scf.yield"]:
            buffer = ops[0].operands[1]
            if buffer in self.locals.tiles and is_undefined(self.values[buffer]):
                return self.translate_op(ops[0])
        return super().translate_if(op)

    def translate_op(self, op: ir.OpView) -> None:
        name = _ir.name_of(op)
        if name in _RULES and (name.startswith("annotation") or touches_views(op)):
            _RULES[name](self, op)
        elif atomic := atomic_of(op):
            computations.update(self, atomic)
        elif name.startswith("linalg.") and touches_views(op):
            computations.structured(self, op)
        elif _ir.is_elementwise(op) and touches_views(op):
            computations.elementwise(self, op)
        else:
            refuse_views([op, *_ir.walk(op)])
            _ir.clone(op, self.values)

    def _frame_of_new(self, op: ir.OpView) -> Frame:
        """For an op whose operands are the dynamic sizes of its result."""
        dynamic = iter(self.indices(op.operands))
        return Frame.holding([n if n >= 0 else next(dynamic) for n in shape_of(op.result)])

    def _allocate(self, op: ir.OpView) -> None:
        frame = self._frame_of_new(op)
        type = _ir.shaped(frame.shape, _ir.element_type(op.result))
        self._hold(op, _ir.build("tensor.empty", [], type), frame)

    def _to_buffer(self, op: ir.OpView) -> None:
        source = self.view(op.operands[0])
        self._hold(op, self.read(source, source.frame()), source.frame())

    def _hold(self, op: ir.OpView, contents: ir.Value, frame: Frame) -> None:
        """Gives a new buffer or tensor its first contents, and an address if it needs one."""
        if not self.has_form(op.result):
            self.define(op.result, contents, frame)
            return
        if not frame.is_full:
            raise unsupported("a buffer of a dynamic size can only be sliced, read and written")
        remark(op.location, "this buffer lives in global memory, because its address is used")
        type = ir.MemRefType.get([math.prod(frame.shape)], _ir.element_type(contents))
        view = Global.dense(tile.WorkspaceOp(result=type).result, frame.shape)
        self.bind(op.result, view)
        if not is_undefined(contents):
            self.write(view, contents, frame)

    def _reinterpret(self, op: ir.OpView) -> None:
        (offset,), sizes, strides = self.slice(op)
        self.forms[op.result] = Global.strided(self.view(op.source).base, offset, sizes, strides)

    def _subview(self, op: ir.OpView) -> None:
        kept = kept_axes(list(op.attributes["static_sizes"]), shape_of(op.result))
        view = self.view(op.operands[0]).sliced(self.slice(op), kept)
        if is_memref(op.result) or (is_view(op.result) and view.root not in self.locals.tiles):
            self.bind(op.result, view)
        else:
            self.define(op.result, self.read(view, view.frame()), view.frame())

    def _alias(self, op: ir.OpView) -> None:
        view = self.view(op.operands[0])
        if is_memref(op.result):
            self.bind(op.result, view)
            return
        frame = view.frame()
        if not is_view(op.result) and list(frame.shape) != (shape_of(op.result) or [1]):
            raise unsupported(f"'{_ir.name_of(op)}' cannot make a dynamic view static")
        self.define(op.result, self.read(view, frame), frame)

    def _reshape(self, op: ir.OpView) -> None:
        source, result = op.operands[0], op.result
        if not is_memref(result) or not (source.type.has_static_shape):
            refuse_views([op])
        strides, _ = result.type.get_strides_and_offset()
        if any(map(ir.ShapedType.is_dynamic_stride_or_offset, strides)):
            refuse_views([op])
        view = self.view(source)
        self.forms[result] = Global.strided(view.base, view.offset, shape_of(result), strides)

    def _choose(self, op: ir.OpView) -> None:
        condition, a, b = op.operands
        if is_memref(a):
            self.forms[op.result] = choose(self.values[condition], self.forms[a], self.forms[b])
        else:
            computations.elementwise(self, op)

    def _measure(self, op: ir.OpView) -> None:
        source, (axis,) = op.operands[0], self.indices(op.operands[1:])
        sizes = self.view(source).sizes
        if axis not in range(len(sizes)) or sizes[axis] == abi.UNKNOWN_SIZE:
            raise unsupported(f"'{_ir.name_of(op)}' asks for a size that the kernel is not told")
        self.values[op.result] = index_value(sizes[axis])

    def _copy(self, op: ir.OpView) -> None:
        if op.results:  # in a tensor, which only says where the vendor should put it
            return self._alias(op)
        source, target = map(self.view, op.operands)
        if isinstance(source, Global) and isinstance(target, Local):
            contents, frame = self.contents(target), target.frame()
            if not frame.is_full and _ir.is_splat(contents):
                loaded = source.load(frame, _ir.splat_scalar(contents))
                self.values[target.root] = target.replaced(contents, loaded)
                return None
        frame = self.frame(source, target)
        return self.write(target, self.read(source, frame), frame)

    def _insert_slice(self, op: ir.OpView) -> None:
        part, whole = map(self.view, op.operands[:2])
        kept = kept_axes(list(op.attributes["static_sizes"]), shape_of(op.operands[0]))
        target = whole.sliced(self.slice(op), kept)
        contents = target.written(self.contents(whole), self.read(part, target.frame()))
        self.define(op.result, whole.read(contents), whole.frame())

    def _load(self, op: ir.OpView) -> None:
        view, indices = self.view(op.operands[0]), self.indices(op.operands[1:])
        if isinstance(view, Global):
            name, operands = "memref.load", view.address(indices)
        else:
            position = map(index_value, view.position(indices))
            name, operands = "tensor.extract", [self.contents(view), *position]
        self.values[op.result] = _ir.build(name, operands, op.result.type)

    def _store(self, op: ir.OpView) -> None:
        value, view = self.values[op.operands[0]], self.view(op.operands[1])
        indices = self.indices(op.operands[2:])
        if isinstance(view, Global):
            ir.Operation.create("memref.store", operands=[value, *view.address(indices)])
        else:
            contents = self.contents(view)
            operands = [value, contents, *map(index_value, view.position(indices))]
            self.values[view.root] = _ir.build("tensor.insert", operands, contents.type)

    def _access(self, op: tile.AccessOp) -> None:
        """One that a helper call became."""
        view = self.view(op.base)
        _, offset = view.address([self.values[op.offset]])
        operands = [view.base, offset, *map(self.value, op.operands[2:])]
        results = _ir.recreate(op, operands, op.results.types)
        self.values.update(zip(op.results, results, strict=True))

    def _address_of(self, op: ir.OpView) -> None:
        address = tile.AddressOfOp(self.view(op.operands[0]).base).result
        self.values[op.result] = Expr(address).cast("index_cast", "index").value

    def _from_address(self, op: hivm.PointerCastOp) -> None:
        type = base_type(_ir.element_type(op.result))
        base = tile.FromAddressOp(self.values[op.addrs[0]], result=type).result
        self.forms[op.result] = abi.view_of_argument(op.result, base)

    def _cast_pointer(self, op: ir.OpView) -> None:
        if [*map(is_memref, op.operands), *map(is_memref, op.results)] != [True, True]:
            refuse_views([op])
        base, type = self.view(op.operands[0]).base, base_type(_ir.element_type(op.result))
        if Expr(base).width == type.element_type.width:
            base = tile.ReinterpretOp(base, result=type).result
        else:
            base = tile.FromAddressOp(tile.AddressOfOp(base).result, result=type).result
        self.forms[op.result] = abi.view_of_argument(op.result, base)


_RULES: dict[str, Callable[[_Kernel, Any], None]] = {
    **dict.fromkeys(("memref.alloc", "memref.alloca"), _Kernel._allocate),
    **dict.fromkeys(("annotation.mark", "memref.dealloc"), lambda kernel, op: None),
    "arith.select": _Kernel._choose,
    "bufferization.materialize_in_destination": _Kernel._copy,
    "bufferization.to_buffer": _Kernel._to_buffer,
    "bufferization.to_tensor": _Kernel._alias,
    "builtin.unrealized_conversion_cast": _Kernel._cast_pointer,
    "hivm.hir.pointer_cast": _Kernel._from_address,
    "memref.cast": _Kernel._alias,
    "memref.collapse_shape": _Kernel._reshape,
    "memref.copy": _Kernel._copy,
    "memref.dim": _Kernel._measure,
    "memref.expand_shape": _Kernel._reshape,
    "memref.extract_aligned_pointer_as_index": _Kernel._address_of,
    "memref.load": _Kernel._load,
    "memref.reinterpret_cast": _Kernel._reinterpret,
    "memref.store": _Kernel._store,
    "memref.subview": _Kernel._subview,
    "tensor.cast": _Kernel._alias,
    "tensor.dim": _Kernel._measure,
    "tensor.empty": _Kernel._allocate,
    "tensor.extract": _Kernel._load,
    "tensor.extract_slice": _Kernel._subview,
    "tensor.insert_slice": _Kernel._insert_slice,
    **dict.fromkeys(("tile.load", "tile.store"), _Kernel._access),
}
