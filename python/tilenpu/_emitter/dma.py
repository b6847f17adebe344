"""Rules for copies between global memory and the buffers."""

from __future__ import annotations

from tilenpu._emitter.elements import FLOATS, c_type, float_literal
from tilenpu._emitter.function import Function, rule
from tilenpu._emitter.instructions import matrices
from tilenpu._emitter.numbers import Index, both, factor, high, is_multiple, less, low
from tilenpu._emitter.views import View, in_rows
from tilenpu_dialects import hivm
from tilenpu_dialects.hivm import AddressSpace, AtomicKind

_ATOMICS = {AtomicKind.ADD: "Add", AtomicKind.MAX: "Max", AtomicKind.MIN: "Min"}
_ATOMIC_ELEMENTS = ("f16", "bf16", "f32", "i8", "i16", "i32")


def _in_bursts(f: Function, near: View, far: View, keeps_rows: bool = False) -> list[View]:
    """Each burst is contiguous, and starts a block of the buffer."""
    if near.bits != far.bits:
        raise f.refusal("for packed bits")
    views = [near, far.typed(near.element)]
    if not (keeps_rows and near.strides[-1:] == far.strides[-1:] == (1,)):
        views = in_rows(views)
        if views[1].strides[-1] == 0:
            views = [view.shaped([*view.sizes, 1], [*view.strides, 1]) for view in views]
    what = "unless each run of global memory starts a 32-byte block of the buffer"
    if views[0].is_aligned == 0:
        raise f.refusal(what)
    for size, stride in zip(views[0].sizes[:-1], views[0].strides, strict=False):
        f.require(size == 1 or is_multiple(stride, near.block), what)
    return views


def _is_plain(near: View) -> bool:
    """Whether it is one row, whose address is a valid one even if it is empty."""
    rows, length = near.sizes
    return rows == 1 and (low(length) > 0 or near.is_aligned == 1)


def _one_burst(view: View) -> str:
    return f"DataCopyExtParams(1, {view.sizes[1] * (view.bits // 8)}, 0, 0, 0)"


def _geometry(target: View, source: View) -> tuple[Index, ...]:
    return (*target.sizes, target.strides[0], source.strides[0])


@rule(hivm.LoadOp)
def _load(f: Function, op: hivm.LoadOp) -> None:
    if op.init_out_buffer or op.pad_mode is hivm.PadMode.FIRST_ELEMENT:
        raise f.refusal("with init_out_buffer or the pad mode PadFirstElem")
    if f.integer(op.right_padding_num) != 0:
        raise f.refusal("with right_padding_num")
    far, near, left = f.views[op.src], f.views[op.dst], f.integer(op.left_padding_num)
    near = near.shaped(far.sizes, near.strides).shifted(0 - left)
    pads = left != 0 or (op.pad_mode is hivm.PadMode.VALUE and op.pad_value is not None)
    zero = float_literal(0, near.element) if near.element in FLOATS else 0
    value = zero if op.pad_value is None else f.scalars[op.pad_value]
    if near.buffer.space is AddressSpace.L1 and (left != 0 or value != zero):
        raise f.refusal("into L1 with padding")
    for target, source in matrices(f, _in_bursts(f, near, far, keeps_rows=left != 0)):
        (rows, length), tensors = target.sizes, (f.tensor(target), f.tensor(source))
        is_whole = left == 0 and factor(length) % near.block == 0
        if near.buffer.space is AddressSpace.L1:
            pitches = 1, source.strides[0], target.strides[0] // near.block if rows != 1 else 1
            f.code.call("loadFractals", *tensors, rows, length, *pitches)
        elif pads and not is_whole:
            helper = "loadPaddedPairs" if near.bits == 64 and value != 0 else "loadPaddedRows"
            padding = f.typed(value, near.element)
            f.code.call(helper, *tensors, *_geometry(target, source), left, padding)
        elif not _is_plain(target):
            f.code.call("loadRows", *tensors, *_geometry(target, source))
        elif is_whole:
            f.code.call("DataCopy", *tensors, length)
        else:
            no_padding = f"DataCopyPadExtParams<{c_type(near.element)}>()"
            f.code.call("DataCopyPad", *tensors, _one_burst(target), no_padding)


@rule(hivm.StoreOp)
def _store(f: Function, op: hivm.StoreOp) -> None:
    near, far = f.views[op.src], f.views[op.dst]
    is_atomic = op.atomic_kind not in (None, AtomicKind.NONE)
    if is_atomic:
        if op.atomic_kind not in _ATOMICS or near.element not in _ATOMIC_ELEMENTS:
            raise f.refusal("with an atomic that DMA lacks")
        f.code.call(f"SetAtomic{_ATOMICS[op.atomic_kind]}<{c_type(near.element)}>")
    views = _in_bursts(f, near, far.shaped(near.sizes, far.strides))
    for source, target in matrices(f, views):
        length, tensors = source.sizes[1], (f.tensor(target), f.tensor(source))
        if not _is_plain(source):
            helper = "storeRows<true>" if is_atomic else "storeRows"
            f.code.call(helper, *tensors, *_geometry(target, source))
        elif factor(length) % near.block == 0:
            f.code.call("DataCopy", *tensors, length)
        else:
            f.code.call("DataCopyPad", *tensors, _one_burst(source))
        if len(views[1].sizes) > 2 and not is_atomic:
            for _ in f.code.when(_may_overlap(views[1])):
                f.barrier("MTE3")
    if is_atomic:
        f.code.call("DisableDmaAtomic")


def _may_overlap(view: View) -> Index:
    """Whether one of its outer axes steps by less than a row."""
    apart: Index = 1
    for stride in view.strides[:-1]:
        if low(stride) < high(view.sizes[-1]):
            apart = both(apart, less(view.sizes[-1] - 1, stride))
    return less(apart, 1)
