"""Which buffers a memref may be a view of."""

from __future__ import annotations

import math
from collections import defaultdict

from tilenpu._analysis.control_flow import slots_of
from tilenpu._ir import blocks_of, is_memref, name_of, producer, walk
from tilenpu_dialects import hivm, memref_ext
from tilenpu_dialects.mlir import ir

_RESHAPES = ("memref.collapse_shape", "memref.expand_shape", "memref.cast", "hivm.hir.bitcast")

ALTERNATES = "tilenpu.alternates"
"""Marks a select of two buffers whose condition holds in the odd iterations of its loop."""

ADDRESSED = hivm.PointerCastOp, memref_ext.AllocWorkspaceOp
"""The ops that `addresses_of` knows."""


class Aliases:
    """Traces each memref of a function to its roots: arguments, allocations and pointer casts."""

    def __init__(self, function: ir.OpView) -> None:
        self.all_roots = list(filter(is_memref, blocks_of(function)[0].arguments))
        views: defaultdict[ir.Value, list[ir.Value]] = defaultdict(list)
        for op in walk(function):
            if len(op.regions):
                for slot in (slots := slots_of(op)):
                    for source in slot.sources:
                        views[source.value] += slot.targets
                if not slots and (targets := _memrefs_named_by(op)):
                    # How an unknown op passes memrefs on is not known, so any may be any.
                    self.all_roots += targets
                    for value in (v for each in (op, *walk(op)) for v in each.operands):
                        if is_memref(value):
                            views[value] += targets
                continue
            if not (results := list(filter(is_memref, op.results))):
                continue
            sources = list(filter(is_memref, op.operands))
            if not sources or isinstance(op, memref_ext.AllocWorkspaceOp):
                self.all_roots += results
                continue
            for value in sources:
                views[value] += results

        self._roots: defaultdict[ir.Value, list[ir.Value]] = defaultdict(list)
        for root in self.all_roots:
            reached, pending = {root}, [root]
            while pending:
                value = pending.pop()
                self._roots[value].append(root)
                for view in views.get(value, ()):
                    if view not in reached:
                        reached.add(view)
                        pending.append(view)

    def roots(self, memref: ir.Value) -> list[ir.Value]:
        """More than one if a loop, a branch or a select chooses between them."""
        return self._roots[memref]


def _memrefs_named_by(op: ir.OpView) -> list[ir.Value]:
    arguments = (argument for block in blocks_of(op) for argument in block.arguments)
    return list(filter(is_memref, (*op.results, *arguments)))


def addresses_of(op: ir.OpView) -> list[ir.Value]:
    """Where each copy of a planned buffer starts, on the chip or in the workspace."""
    if isinstance(op, memref_ext.AllocWorkspaceOp):
        return list(op.offset)
    return list(op.addrs) if isinstance(op, hivm.PointerCastOp) else []


def alternation_of(memref: ir.Value) -> ir.OpView | None:
    """The select marked ALTERNATES that a memref is a view of, if any."""
    while (op := producer(memref)) is not None and ALTERNATES not in op.attributes:
        sources = list(filter(is_memref, op.operands))
        if len(sources) != 1 or len(op.regions):
            return None
        [memref] = sources
    return op


def strip_reshapes(memref: ir.Value) -> ir.Value:
    """The earliest memref that has the same bytes in the same order."""
    while (op := producer(memref)) is not None and (name_of(op) in _RESHAPES or _recasts(op)):
        memref = op.operands[0]
    return memref


def _recasts(op: ir.OpView) -> bool:
    """Whether it sees a whole allocation in another shape."""
    if (
        name_of(op) != "memref.reinterpret_cast"
        or name_of(producer(op.operands[0])) != "memref.alloc"
    ):
        return False
    old, new = op.operands[0].type, op.result.type
    if not (old.has_static_shape and new.has_static_shape):
        return False
    is_dense = not any(isinstance(each.layout, ir.StridedLayoutAttr) for each in (old, new))
    return is_dense and math.prod(old.shape) == math.prod(new.shape)
