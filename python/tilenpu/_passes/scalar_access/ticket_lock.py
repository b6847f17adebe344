"""A fair lock among the vector cores, from DMA alone: Lamport's bakery.

The vendor's `sync_block_lock` lets each block pass once, in the order of their indices. Atomics in
loops and branches, and a block that runs many programs, need one that can be taken at any time.
Each core writes one word of the lock buffer, and reads all.
"""

from __future__ import annotations

from collections.abc import Callable

from tilenpu._builders.elements import load
from tilenpu._builders.views import strided_view
from tilenpu._ir import constant
from tilenpu._ir.arith import Expr, index_expr
from tilenpu._ir.control import carrying_loop, repeat_while
from tilenpu._ir.tickets import Ticket
from tilenpu._passes.scalar_access.elements import fetch, send_element
from tilenpu_dialects import hivm
from tilenpu_dialects.mlir import ir

_IDLE = 0
_DRAWING = -1
"""Below every ticket, so that all wait for a core that has yet to show its own."""


def announce(stage: Ticket) -> None:
    stage.mark(hivm.PipeBarrierOp(pipe=hivm.Pipe.ALL))


class TicketLock:
    """It is made at the start of a kernel, on a word for each core that can run it."""

    def __init__(self, words: ir.Value, cores_per_block: int) -> None:
        self._words = words
        core = Expr(hivm.GetBlockIdxOp().result) * cores_per_block
        if cores_per_block > 1:
            core += Expr(hivm.GetSubBlockIdxOp().result)
        self._core = core.cast("index_cast", "index")
        cores = Expr(hivm.GetBlockNumOp().result) * cores_per_block
        self._cores = cores.cast("index_cast", "index").minimum(words.type.shape[0])

    def take(self) -> None:
        announce(Ticket.DRAWING)
        self._show(constant(_DRAWING, "i32"))
        hivm.PipeBarrierOp(pipe=hivm.Pipe.ALL)
        own = self._fold(constant(_IDLE, "i32"), lambda most, _, ticket: most.maximum(ticket)) + 1
        self._show(own.value)
        announce(Ticket.WAITING)

        def is_behind(so_far: Expr, core: Expr, ticket: Expr) -> Expr:
            is_earlier = (ticket < own) | (ticket.equals(own) & (core < self._core))
            return so_far | (ticket.differs(_IDLE) & is_earlier)

        repeat_while(lambda: self._fold(constant(0, "i1"), is_behind).value)

    def give_back(self) -> None:
        self._show(constant(_IDLE, "i32"))
        announce(Ticket.NONE)

    def _show(self, ticket: ir.Value) -> None:
        send_element(ticket, strided_view(self._words, self._core.value, [1], [1]))

    def _fold(self, start: ir.Value, step: Callable[[Expr, Expr, Expr], Expr]) -> Expr:
        """Reads every core's ticket anew, and combines what there is so far with each."""
        tickets = fetch(self._words)

        def visit(core: ir.Value, so_far: list[ir.Value]) -> list[ir.Value]:
            return [step(Expr(so_far[0]), index_expr(core), Expr(load(tickets, [core]))).value]

        return Expr(carrying_loop(0, self._cores.value, [start], visit)[0])
