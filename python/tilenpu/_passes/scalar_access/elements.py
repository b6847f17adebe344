"""Single elements of global memory, as DMA reaches them, and the scalar code around them."""

from __future__ import annotations

from collections.abc import Sequence

from tilenpu._analysis.layout import is_dense
from tilenpu._builders import memrefs
from tilenpu._builders.elements import load, store
from tilenpu._builders.views import strided_view
from tilenpu._ir import PROGRAM_LOOP, element_type, name_of, walk
from tilenpu._ir.arith import Expr, Index
from tilenpu_dialects import hivm
from tilenpu_dialects.mlir import ir

_SCALAR_DIALECTS = ("arith.", "math.", "memref.", "scf.for", "scf.if", "scf.yield")


def in_global_memory(memref: ir.Value) -> bool:
    return hivm.space_of(memref.type) is hivm.AddressSpace.GM


def has_dma(memref: ir.Value) -> bool:
    """Whether it is in global memory, and its elements are whole bytes."""
    element = element_type(memref)
    is_number = isinstance(element, ir.IntegerType | ir.FloatType)
    return in_global_memory(memref) and is_number and element.width >= 8


def element_view(memref: ir.Value, indices: Sequence[Index]) -> ir.Value:
    """One element as a row, of a type that DMA has."""
    if not indices:
        view = memrefs.expand(memref, [], [1])
    elif len(indices) == 1 and is_dense(memref.type):
        view = strided_view(memref, indices[0], [1], [1])
    else:
        ones = [1] * len(indices)
        view = memrefs.subview(memref, indices, ones, ones, rank=1)
    element = element_type(view)
    if isinstance(element, ir.FloatType) and element.width in (8, 64):
        return memrefs.bitcast(view, ir.IntegerType.get_signless(element.width))
    return view


def fetch(view: ir.Value) -> ir.Value:
    """A buffer with a copy of the view."""
    buffer = memrefs.allocate(view.type.shape, element_type(view))
    hivm.LoadOp(src=view, dst=buffer)
    return buffer


def fetch_element(view: ir.Value, type: ir.Type) -> ir.Value:
    return Expr(load(fetch(view), [0])).cast("bitcast", type).value


def send_element(value: ir.Value, view: ir.Value, kind: hivm.AtomicKind | None = None) -> None:
    buffer = memrefs.allocate([1], element_type(view))
    store(Expr(value).cast("bitcast", element_type(view)).value, buffer, [0])
    hivm.StoreOp(src=buffer, dst=view, atomic_kind=kind)


def scalar_nests_around(op: ir.OpView) -> list[ir.OpView]:
    """The op, then the loops and branches around it that are scalar code and wait for nothing."""
    nests = [op]
    while name_of(parent := nests[-1].operation.parent.opview) in ("scf.for", "scf.if"):
        if PROGRAM_LOOP in parent.attributes:
            break
        if not all(name_of(each).startswith(_SCALAR_DIALECTS) for each in walk(parent)):
            break
        nests.append(parent)
    return nests
