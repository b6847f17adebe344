"""The passes that give buffers two copies, which a loop's iterations use in turn."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

from tilenpu._analysis.aliases import ADDRESSED, addresses_of
from tilenpu._analysis.control_flow import enclosing_loop
from tilenpu._driver import Pass
from tilenpu._hivm.functions import device_functions
from tilenpu._ir import after, before, blocks_of, find, name_of, replace, users
from tilenpu._ir.arith import Expr
from tilenpu._passes.memory.buffers import Buffer, find_buffers
from tilenpu._support.errors import UnsupportedError
from tilenpu_dialects import annotation, hivm
from tilenpu_dialects.mlir import ir

_MULTI_BUFFER = "hivm.multi_buffer"
_COPIES = 2
# So many like buffers, one after another, are an unrolled loop. The planner makes them alternate
# between two addresses, which overlaps their transfers without second copies.
_UNROLLED = 4


@dataclass(frozen=True)
class MarkMultiBuffer(Pass, name="hivm-mark-multi-buffer"):
    """Asks for two copies of each buffer that DMA fills or drains in a loop.

    Expects no tensors. Guarantees an `annotation.mark` with `hivm.multi_buffer = 2` on each such
    allocation whose innermost loop is an `scf.for`, unless it has a count already or is one of an
    unrolled series. An allocation keeps nothing from one iteration to the next, so this never
    changes a result.
    """

    optional = True

    def run(self, module: ir.Operation) -> None:
        for function in device_functions(module):
            for op in _worth_doubling(find_buffers(function).values()):
                if not marks_of(op):
                    with after(op):
                        mark_copies(op.result, _COPIES)


def mark_copies(allocated: ir.Value, copies: int) -> None:
    count = ir.IntegerAttr.get(ir.IntegerType.get_signless(32), copies)
    annotation.MarkOp(allocated, attributes={_MULTI_BUFFER: count})


def _worth_doubling(buffers: Iterable[Buffer]) -> Iterator[ir.OpView]:
    alike = defaultdict(list)
    for buffer in buffers:
        if buffer.movers and _can_alternate(buffer):
            alike[buffer.loops[-1], buffer.type, frozenset(buffer.movers)].append(buffer)
    for group in alike.values():
        lives = sorted(buffer.life for buffer in group if buffer.life)
        if 1 + sum(a.end < b.start for a, b in pairwise(lives)) < _UNROLLED:
            yield from (buffer.allocations[0] for buffer in group)


def marks_of(allocation: ir.OpView) -> list[ir.OpView]:
    return [user for user in users(allocation.result) if _MULTI_BUFFER in user.attributes]


def wants_two_copies(buffer: Buffer) -> bool:
    marks = (mark for allocation in buffer.allocations for mark in marks_of(allocation))
    return _can_alternate(buffer) and any(
        mark.attributes[_MULTI_BUFFER].value > 1 for mark in marks
    )


def _can_alternate(buffer: Buffer) -> bool:
    return bool(buffer.loops) and name_of(buffer.loops[-1]) == "scf.for"


@dataclass(frozen=True)
class EnableMultiBuffer(Pass, name="hivm-enable-multi-buffer"):
    """Makes a buffer with two addresses choose one by the parity of its loop's iteration.

    Expects planned addresses, and synchronisation in place. Guarantees one address for each
    `pointer_cast` and `alloc_workspace`.
    """

    def run(self, module: ir.Operation) -> None:
        parities: dict[ir.Block, Expr] = {}
        for op in find(module, *ADDRESSED):
            if len(addresses_of(op)) > 1:
                with before(op):
                    replace(op, [_alternate(op, parities)])


def _alternate(op: ir.OpView, parities: dict[ir.Block, Expr]) -> ir.Value:
    """`parities` are those that earlier ops of each block have computed."""
    loop, addresses = enclosing_loop(op), addresses_of(op)
    if loop is None or name_of(loop) != "scf.for" or len(addresses) != _COPIES:
        raise UnsupportedError.at(op, "a buffer can only alternate two addresses in an scf.for")
    field = "addrs" if isinstance(op, hivm.PointerCastOp) else "offset"
    even, odd = (op.rebuild(**{field: [address]}, result=op.result.type) for address in addresses)
    if (block := op.operation.block) not in parities:
        parities[block] = is_odd_iteration(loop)
    return parities[block].select(Expr(odd.result), Expr(even.result)).value


def is_odd_iteration(loop: ir.OpView) -> Expr:
    """Builds an i1 that is false in the first iteration of an `scf.for`, and then alternates."""
    lower, _, step = map(Expr, loop.operands[:3])
    count = (Expr(blocks_of(loop)[0].arguments[0]) - lower).apply("arith.divui", step)
    return (count & 1).equals(1)
