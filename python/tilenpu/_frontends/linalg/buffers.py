"""The pass that turns a kernel's memrefs into tiles and into accesses of global memory."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tilenpu import _ir
from tilenpu._analysis.layout import slice_of
from tilenpu._arith import Expr, Index, index_value, known
from tilenpu._driver import Pass, remark
from tilenpu._frontends.linalg import abi
from tilenpu._frontends.linalg.atomics import Atomic, atomic_of
from tilenpu._frontends.linalg.generic import as_result, as_scalar
from tilenpu._frontends.linalg.locals import BUFFERS, Locals, first_output
from tilenpu._frontends.linalg.reductions import is_undefined
from tilenpu._frontends.linalg.views import (
    Frame,
    Global,
    Local,
    Slice,
    kept_axes,
    unsupported,
    upper_bound,
)
from tilenpu._frontends.triton.affine import base_type
from tilenpu._frontends.triton.calls import functions_of
from tilenpu._frontends.triton.forms import choose
from tilenpu._frontends.triton.translator import Translator, kernel_body
from tilenpu_dialects import erase, hivm, tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

View = Global | Local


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


def _is_memref(value: ir.Value) -> bool:
    return isinstance(value.type, ir.MemRefType)


def _is_view(value: ir.Value) -> bool:
    """Memrefs and dynamic tensors have no counterpart among tiles."""
    type = value.type
    return isinstance(type, ir.ShapedType) and (_is_memref(value) or not type.has_static_shape)


class _Kernel(Translator):
    """The new value of a local buffer is what it holds at the insertion point."""

    def __init__(self, function: ir.OpView) -> None:
        super().__init__()
        self._function = function
        self._locals = Locals(list(_ir.walk(function)))
        self._parts: dict[ir.Value, Local] = {}

    def translate(self) -> None:
        old = kernel_body(self._function)
        entry, arguments = abi.start_kernel(self._function)
        with ir.InsertionPoint(entry), self._function.location:
            for before, after in arguments.items():
                if _is_memref(before):
                    self.forms[before] = abi.view_of_argument(before, after)
                else:
                    self.values[before] = after
            ir.Operation.create("func.return", loc=self.translate_block(old).location)

    def has_form(self, old: ir.Value) -> bool:
        return _is_memref(old) and old not in self._locals.tiles

    def has_value(self, old: ir.Value) -> bool:
        return not self.has_form(old)

    def variables(self, op: ir.OpView) -> list[ir.Value]:
        return list(self._locals.changed_by.get(op.operation, ()))

    def value(self, old: ir.Value) -> ir.Value:
        if _ir.is_tile(old) and _is_view(old):
            raise unsupported(f"a loop or a branch cannot carry {old.type}, which is not static")
        return self.values[old]

    def translate_if(self, op: ir.OpView) -> None:
        """Triton-Ascend pads a buffer only if a copy will not fill it. Padding what is undefined
        is never wrong, and the load that follows makes the same test."""
        ops = [nested for block in _ir.blocks_of(op) for nested in block.operations]
        if list(map(_ir.name_of, ops)) == ["linalg.fill", "scf.yield"]:
            buffer = ops[0].operands[1]
            if buffer in self._locals.tiles and is_undefined(self.values[buffer]):
                return self.translate_op(ops[0])
        return super().translate_if(op)

    def translate_op(self, op: ir.OpView) -> None:
        name = _ir.name_of(op)
        if name in _RULES and (name.startswith("annotation") or _touches_views(op)):
            _RULES[name](self, op)
        elif atomic := atomic_of(op):
            self._update(atomic)
        elif name.startswith("linalg.") and _touches_views(op):
            self._structured(op)
        elif _ir.is_elementwise(op) and _touches_views(op):
            self._elementwise(op)
        else:
            _refuse_views([op, *_ir.walk(op)])
            _ir.clone(op, self.values)

    def _view(self, old: ir.Value) -> Any:
        if _is_view(old):
            return self._parts.get(old) or self.forms[old]
        return Local.whole(old, shape_of(old))

    def _bind(self, old: ir.Value, view: View) -> None:
        if isinstance(view, Local):
            self._parts[old] = view
        else:
            self.forms[old] = view

    def _define(self, old: ir.Value, framed: ir.Value, frame: Frame) -> None:
        """Makes a tile, or the box of it that a frame has, the value of an old tensor."""
        self._parts[old] = Local.framed(old, frame)
        self.values[old] = framed if _is_view(old) else as_result(framed, old.type)

    def _contents(self, view: Local) -> ir.Value:
        value = self.values[view.root]
        return value if shape_of(value) else _ir.splat(as_scalar(value), [1])

    def _indices(self, olds: Sequence[Index]) -> list[Index]:
        return [old if isinstance(old, int) else known(self.values[old]) for old in olds]

    def _slice(self, op: ir.OpView) -> Slice:
        offsets, sizes, steps = map(self._indices, slice_of(op))
        return offsets, sizes, steps

    def _frame(self, *views: View) -> Frame:
        """Global memory can be reached in any frame, but a tile is cheapest in its own."""
        return next((view for view in views if isinstance(view, Local)), views[0]).frame()

    def _read(self, view: View, frame: Frame) -> ir.Value:
        if isinstance(view, Global):
            return view.load(frame)
        return frame.take(view.read(self._contents(view)), view.frame())

    def _write(self, view: View, value: ir.Value, frame: Frame) -> None:
        if isinstance(view, Local):
            framed = view.frame().take(value, frame)
            self.values[view.root] = view.written(self._contents(view), framed)
        elif frame.is_full and math.prod(frame.shape) == 1:
            ir.Operation.create("memref.store", operands=[as_scalar(value), *view.address([])])
        else:
            tile.StoreOp(**view.operands(frame), value=value)

    def _allocate(self, op: ir.OpView) -> None:
        buffer, element = op.result, _ir.element_type(op.result)
        source = self._view(op.operands[0]) if "to_buffer" in _ir.name_of(op) else None
        if source:
            frame = source.frame()
        else:
            dynamic = iter(self._indices(op.operands))
            sizes = [size if size >= 0 else next(dynamic) for size in shape_of(buffer)]
            frame = Global.strided(buffer, 0, sizes, sizes).frame()
        if buffer in self._locals.tiles:
            empty = (
                None if source else _ir.build("tensor.empty", [], _ir.shaped(frame.shape, element))
            )
            self._define(buffer, empty or self._read(source, frame), frame)
            return
        if not frame.is_full:
            raise unsupported(
                f"'{_ir.name_of(op)}' of a dynamic size can only be sliced and copied"
            )
        remark(op.location, "this buffer lives in global memory, because its address is used")
        space = tile.WorkspaceOp(result=ir.MemRefType.get([math.prod(frame.shape)], element))
        self.forms[buffer] = view = Global.dense(space.result, frame.shape)
        if source:
            self._write(view, self._read(source, frame), frame)

    def _reinterpret(self, op: ir.OpView) -> None:
        (offset,), sizes, strides = self._slice(op)
        self.forms[op.result] = Global.strided(self._view(op.source).base, offset, sizes, strides)

    def _subview(self, op: ir.OpView) -> None:
        kept = kept_axes(list(op.attributes["static_sizes"]), shape_of(op.result))
        view = self._view(op.operands[0]).sliced(self._slice(op), kept)
        if _is_memref(op.result) or (_is_view(op.result) and view.root not in self._locals.tiles):
            self._bind(op.result, view)
        else:
            self._define(op.result, self._read(view, view.frame()), view.frame())

    def _alias(self, op: ir.OpView) -> None:
        view = self._view(op.operands[0])
        if _is_memref(op.result):
            self._bind(op.result, view)
            return
        frame = view.frame()
        if not _is_view(op.result) and list(frame.shape) != (shape_of(op.result) or [1]):
            raise unsupported(f"'{_ir.name_of(op)}' cannot make a dynamic view static")
        self._define(op.result, self._read(view, frame), frame)

    def _reshape(self, op: ir.OpView) -> None:
        source, result = op.operands[0], op.result
        if not _is_memref(result) or not (source.type.has_static_shape):
            _refuse_views([op])
        strides, _ = result.type.get_strides_and_offset()
        if any(map(ir.ShapedType.is_dynamic_stride_or_offset, strides)):
            _refuse_views([op])
        view = self._view(source)
        self.forms[result] = Global.strided(view.base, view.offset, shape_of(result), strides)

    def _choose(self, op: ir.OpView) -> None:
        condition, a, b = op.operands
        if _is_memref(a):
            self.forms[op.result] = choose(self.values[condition], self.forms[a], self.forms[b])
        else:
            self._elementwise(op)

    def _measure(self, op: ir.OpView) -> None:
        source, (axis,) = op.operands[0], self._indices(op.operands[1:])
        sizes = self._view(source).sizes
        if axis not in range(len(sizes)) or sizes[axis] == abi.UNKNOWN_SIZE:
            raise unsupported(f"'{_ir.name_of(op)}' asks for a size that the kernel is not told")
        self.values[op.result] = index_value(sizes[axis])

    def _copy(self, op: ir.OpView) -> None:
        if op.results:  # in a tensor, which only says where the vendor should put it
            return self._alias(op)
        source, target = map(self._view, op.operands)
        if isinstance(source, Global) and isinstance(target, Local):
            contents, frame = self._contents(target), target.frame()
            if not frame.is_full and _ir.is_splat(contents):
                loaded = source.load(frame, _ir.splat_scalar(contents))
                self.values[target.root] = target.replaced(contents, loaded)
                return None
        frame = self._frame(source, target)
        return self._write(target, self._read(source, frame), frame)

    def _insert_slice(self, op: ir.OpView) -> None:
        part, whole = map(self._view, op.operands[:2])
        kept = kept_axes(list(op.attributes["static_sizes"]), shape_of(op.operands[0]))
        target = whole.sliced(self._slice(op), kept)
        contents = target.written(self._contents(whole), self._read(part, target.frame()))
        self._define(op.result, whole.read(contents), whole.frame())

    def _load(self, op: ir.OpView) -> None:
        view, indices = self._view(op.operands[0]), self._indices(op.operands[1:])
        if isinstance(view, Global):
            name, operands = "memref.load", view.address(indices)
        else:
            position = map(index_value, view.position(indices))
            name, operands = "tensor.extract", [self._contents(view), *position]
        self.values[op.result] = _ir.build(name, operands, op.result.type)

    def _store(self, op: ir.OpView) -> None:
        value, view = self.values[op.operands[0]], self._view(op.operands[1])
        indices = self._indices(op.operands[2:])
        if isinstance(view, Global):
            ir.Operation.create("memref.store", operands=[value, *view.address(indices)])
        else:
            contents = self._contents(view)
            operands = [value, contents, *map(index_value, view.position(indices))]
            self.values[view.root] = _ir.build("tensor.insert", operands, contents.type)

    def _update(self, atomic: Atomic) -> None:
        olds = {"value": atomic.value, "expected": atomic.expected, "mask": atomic.mask}
        views = {name: self._view(old) for name, old in olds.items() if old is not None}
        target, frame = self._view(atomic.target), self._frame(*views.values())
        if not isinstance(target, Global):
            raise unsupported("an atomic update needs a memref in global memory")
        tiles = {name: self._read(view, frame) for name, view in views.items()}
        if atomic.mask is not None:
            tiles["mask"] = Expr(tiles["mask"]).differs(0).value
        operands = target.operands(frame)
        if frame.is_full and math.prod(frame.shape) == 1 and atomic.mask is None:
            tiles, operands["strides"] = {k: as_scalar(v) for k, v in tiles.items()}, []
        tile.AtomicOp(**operands, **tiles, kind=atomic.kind, relaxed=atomic.relaxed)

    def _structured(self, op: ir.OpView) -> None:
        """The same op, on tiles."""
        _refuse_views(list(_ir.walk(op)))
        operands, first = list(op.operands), first_output(op)
        views = {
            k: self._view(old) for k, old in enumerate(operands) if shape_of(old) or _is_view(old)
        }
        frames = {k: view.frame() for k, view in views.items() if not _is_dynamic(operands[k])}
        if len(frames) < len(views):
            _require_pointwise(op)
            frames = dict.fromkeys(views, self._frame(*reversed(views.values())))
        body = op.regions[0].blocks[0].arguments
        tiles = [self.values[old] if k not in views else None for k, old in enumerate(operands)]
        for k, view in views.items():
            type = ir.RankedTensorType.get(
                frames[k].shape if shape_of(operands[k]) else [], _ir.element_type(operands[k])
            )
            is_read = k < len(body) and _ir.is_used(body[k])
            unread = None if is_read else _ir.build("tensor.empty", [], type)
            tiles[k] = unread or as_result(self._read(view, frames[k]), type)
        for k, result in enumerate(self._on_tiles(op, tiles, first), start=first):
            framed = result if shape_of(result) else _ir.splat(as_scalar(result), [1])
            frame = frames.get(k) or Local.whole(result, ()).frame()
            if op.results:
                self._define(op.results[k - first], framed, frame)
            else:
                self._write(views[k], framed, frame)

    def _on_tiles(self, op: ir.OpView, tiles: list[ir.Value], first: int) -> list[ir.Value]:
        name, types = _ir.name_of(op), [each.type for each in tiles[first:]]
        if name == "linalg.fill" and tiles[0].type == _ir.element_type(tiles[1]):
            return [as_result(tiles[0], types[0])]
        new = ir.Operation.create(name, types, tiles, dict(op.attributes.items()), regions=1)
        (old,) = _ir.blocks_of(op)
        block = _ir.append_block(new.regions[0], old.arguments.types)
        self.values.update(zip(old.arguments, block.arguments, strict=True))
        with ir.InsertionPoint(block):
            for nested in old.operations:
                _ir.clone(nested, self.values)
        return list(new.results)

    def _elementwise(self, op: ir.OpView) -> None:
        views = {old: self._view(old) for old in op.operands if _ir.is_tile(old)}
        frame = self._frame(*views.values())
        tiles = [self._read(views[x], frame) if x in views else self.values[x] for x in op.operands]
        types = [_ir.shaped(frame.shape, _ir.element_type(old)) for old in op.results]
        for old, new in zip(op.results, _ir.recreate(op, tiles, types), strict=True):
            self._define(old, new, frame)

    def _empty(self, op: ir.OpView) -> None:
        dynamic = iter(self._indices(op.operands))
        sizes = [size if size >= 0 else next(dynamic) for size in shape_of(op.result)]
        if math.inf in map(upper_bound, sizes):
            _refuse_views([op])
        frame = Global.strided(op.result, 0, sizes, sizes).frame()
        type = _ir.shaped(frame.shape, _ir.element_type(op.result))
        self._define(op.result, _ir.build("tensor.empty", [], type), frame)

    def _access(self, op: tile.AccessOp) -> None:
        """One that a helper call became."""
        view = self._view(op.base)
        _, offset = view.address([self.values[op.offset]])
        _ir.clone(op, mapping := self.values | {op.base: view.base, op.offset: offset})
        self.values.update((result, mapping[result]) for result in op.results)

    def _address_of(self, op: ir.OpView) -> None:
        address = tile.AddressOfOp(self._view(op.operands[0]).base).result
        self.values[op.result] = Expr(address).cast("index_cast", "index").value

    def _from_address(self, op: hivm.PointerCastOp) -> None:
        type = base_type(_ir.element_type(op.result))
        base = tile.FromAddressOp(self.values[op.addrs[0]], result=type).result
        self.forms[op.result] = abi.view_of_argument(op.result, base)

    def _cast_pointer(self, op: ir.OpView) -> None:
        if [*map(_is_memref, op.operands), *map(_is_memref, op.results)] != [True, True]:
            _refuse_views([op])
        base, type = self._view(op.operands[0]).base, base_type(_ir.element_type(op.result))
        if Expr(base).width == type.element_type.width:
            base = tile.ReinterpretOp(base, result=type).result
        else:
            base = tile.FromAddressOp(tile.AddressOfOp(base).result, result=type).result
        self.forms[op.result] = abi.view_of_argument(op.result, base)


def _is_dynamic(value: ir.Value) -> bool:
    return min(shape_of(value), default=1) < 1


def _touches_views(op: ir.OpView) -> bool:
    return any(map(_is_view, op.operands)) or any(map(_is_view, op.results))


def _refuse_views(ops: Sequence[ir.OpView]) -> None:
    for op in ops:
        for value in filter(_is_view, (*op.operands, *op.results)):
            with op.location:
                raise unsupported(
                    f"'{_ir.name_of(op)}' on {value.type} is not supported in a kernel"
                )


def _require_pointwise(op: ir.OpView) -> None:
    """Only then do the elements beside a dynamic view have no effect on those in it."""
    name = _ir.name_of(op)
    maps = [each.value for each in op.attributes.get("indexing_maps", ())]
    is_aligned = all(m == ir.AffineMap.get_identity(m.n_dims) or not len(m.results) for m in maps)
    is_parallel = "reduction" not in str(op.attributes.get("iterator_types"))
    is_blind = all(_ir.name_of(nested) != "linalg.index" for nested in _ir.walk(op))
    is_plain = bool(maps) or name in ("linalg.fill", "linalg.copy", "linalg.map")
    if not (is_plain and is_aligned and is_parallel and is_blind):
        raise unsupported(f"'{name}' on dynamic shapes must be element-wise in a kernel")


_RULES: dict[str, Callable[[_Kernel, Any], None]] = {
    **dict.fromkeys(BUFFERS, _Kernel._allocate),
    **dict.fromkeys(("annotation.mark", "memref.dealloc"), lambda kernel, op: None),
    "arith.select": _Kernel._choose,
    "bufferization.materialize_in_destination": _Kernel._copy,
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
    "tensor.empty": _Kernel._empty,
    "tensor.extract": _Kernel._load,
    "tensor.extract_slice": _Kernel._subview,
    "tensor.insert_slice": _Kernel._insert_slice,
    **dict.fromkeys(("tile.load", "tile.store"), _Kernel._access),
}
