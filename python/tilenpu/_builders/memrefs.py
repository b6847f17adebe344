"""Builds buffers, views of them, and copies between them."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence

from tilenpu._analysis.layout import Extent, Layout, element_bits, encode, is_aligned, times
from tilenpu._builders.elements import load, store
from tilenpu._driver import remark
from tilenpu._ir import build
from tilenpu._ir.arith import Index, index_value
from tilenpu._ir.control import loop_nest
from tilenpu_dialects import hivm, memref_ext
from tilenpu_dialects.mlir import ir


def allocate(
    shape: Sequence[int], element: ir.Type, space: hivm.AddressSpace = hivm.AddressSpace.UB
) -> ir.Value:
    type = ir.MemRefType.get(list(shape), element, memory_space=space.attribute)
    if space is hivm.AddressSpace.GM:
        return memref_ext.AllocWorkspaceOp(result=type).result
    return build("memref.alloc", [], type, operandSegmentSizes=ir.DenseI32ArrayAttr.get([0, 0]))


def subview(
    source: ir.Value,
    offsets: Sequence[Index],
    sizes: Sequence[Index],
    steps: Sequence[Index],
    rank: int,
    keep: Sequence[Extent] = (),
) -> ir.Value:
    """A slice, less the first axes of size 1 that give it that rank and are not in shape `keep`."""
    layout = Layout.of(source)
    shape = static(sizes)
    terms = [layout.offset, *map(times, static(offsets), layout.strides)]
    strides = list(map(times, static(steps), layout.strides))
    while len(shape) > rank:
        axis = next(i for i, size in enumerate(shape) if size == 1 and 1 not in keep[i : i + 1])
        del shape[axis], strides[axis]
    offset = None if None in terms else sum(filter(None, terms))
    type = Layout(tuple(shape), tuple(strides), offset).type_like(source)
    return sliced("memref.subview", source, type, offsets, sizes, steps)


def reinterpret(buffer: ir.Value, shape: Sequence[int]) -> ir.Value:
    """A whole, dense buffer in another shape."""
    if list(shape) == buffer.type.shape:
        return buffer
    type = _dense_like(buffer, shape)
    strides, _ = type.get_strides_and_offset()
    return sliced("memref.reinterpret_cast", buffer, type, [0], shape, strides)


def collapse(source: ir.Value, groups: Sequence[Sequence[int]]) -> ir.Value:
    """Joins each group of axes, which must be contiguous."""
    layout = Layout.of(source)
    shape, strides = [], []
    for group in groups:
        shape.append(functools.reduce(times, (layout.shape[axis] for axis in group)))
        last = next((axis for axis in group[::-1] if layout.shape[axis] != 1), group[0])
        unsure = layout.shape[last] is None and last != group[0]
        strides.append(None if unsure else layout.strides[last])
    type = _reshaped(source, Layout(tuple(shape), tuple(strides), layout.offset))
    return build("memref.collapse_shape", [source], type, reassociation=reassociation(groups))


def expand(source: ir.Value, groups: Sequence[Sequence[int]], sizes: Sequence[Index]) -> ir.Value:
    """Splits each axis into a group of axes."""
    layout = Layout.of(source)
    shape = static(sizes)
    strides: list[Extent] = [1] * len(shape)
    for group, stride in zip(groups, layout.strides, strict=True):
        for axis in reversed(group):
            strides[axis] = stride
            stride = times(stride, shape[axis])
    return build(
        "memref.expand_shape",
        [source, *_dynamic(sizes)],
        _reshaped(source, Layout(tuple(shape), tuple(strides), layout.offset)),
        reassociation=reassociation(groups),
        static_output_shape=ir.DenseI64ArrayAttr.get(encode(shape)),
    )


def bitcast(source: ir.Value, element: ir.Type) -> ir.Value:
    old = source.type
    type = ir.MemRefType.get(old.shape, element, old.layout, old.memory_space)
    return hivm.BitcastOp(source, result=type).result


def cast(source: ir.Value, type: ir.MemRefType) -> ir.Value:
    return source if source.type == type else build("memref.cast", [source], type)


def sizes_of(memref: ir.Value) -> list[Index]:
    def measure(axis: int) -> ir.Value:
        return build("memref.dim", [memref, index_value(axis)], ir.IndexType.get())

    return [measure(i) if n is None else n for i, n in enumerate(Layout.of(memref).shape)]


def copy(source: ir.Value, target: ir.Value, alignment: int) -> None:
    """Copies within UB: on the vector pipe if it can address both, else element by element."""
    if not (is_aligned(source, alignment) and is_aligned(target, alignment)):
        remark(
            ir.Location.current,
            f"this slice is not aligned to {alignment} bytes, so a scalar loop copies it",
        )
        _copy_elements(source, target)
    elif source.type.rank == 0:
        _copy_elements(source, target)
    else:
        joined = min(Layout.of(view).contiguous_axes for view in (source, target))
        hivm.CopyOp(src=_copyable(source, joined), dst=_copyable(target, joined))


def _copyable(view: ir.Value, joined: int) -> ir.Value:
    """The view with its last axes joined, and with elements of a type that the chip copies."""
    type = view.type
    if isinstance(type.element_type, ir.FloatType) and element_bits(type) in (8, 64):
        view = bitcast(view, ir.IntegerType.get_signless(element_bits(type)))
    if joined < 2:
        return view
    axes = range(type.rank)
    return collapse(view, [*([axis] for axis in axes[:-joined]), axes[-joined:]])


def _copy_elements(source: ir.Value, target: ir.Value) -> None:
    with loop_nest([(0, size) for size in sizes_of(source)]) as position:
        store(load(source, position), target, position)


def static(indices: Sequence[Index]) -> list[Extent]:
    return [index if isinstance(index, int) else None for index in indices]


def _dynamic(indices: Sequence[Index]) -> list[ir.Value]:
    return [index for index in indices if not isinstance(index, int)]


def sliced(name: str, source: ir.Value, type: ir.Type, *parts: Sequence[Index]) -> ir.Value:
    dynamic = list(map(_dynamic, parts))
    attributes = {
        f"static_{key}": ir.DenseI64ArrayAttr.get(encode(static(part)))
        for key, part in zip(("offsets", "sizes", "strides"), parts, strict=True)
    }
    segments = ir.DenseI32ArrayAttr.get([1, *map(len, dynamic)])
    operands = [source, *itertools.chain(*dynamic)]
    return build(name, operands, type, operandSegmentSizes=segments, **attributes)


def _dense_like(memref: ir.Value, shape: Sequence[Extent]) -> ir.MemRefType:
    type = memref.type
    return ir.MemRefType.get(encode(shape), type.element_type, memory_space=type.memory_space)


def _reshaped(source: ir.Value, layout: Layout) -> ir.MemRefType:
    # To MLIR's verifier `strided<[1]>` is the identity, and a reshape of that has no layout.
    if source.type.affine_map != ir.AffineMap.get_identity(source.type.rank):
        return layout.type_like(source)
    return _dense_like(source, layout.shape)


def reassociation(groups: Sequence[Sequence[int]]) -> ir.Attribute:
    return ir.Attribute.parse(str([list(group) for group in groups]))
