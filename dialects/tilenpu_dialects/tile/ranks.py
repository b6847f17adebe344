"""Ops between the ranks of a node: chips whose symmetric memory each can address."""

from __future__ import annotations

from collections.abc import Iterable

from tilenpu_dialects.base import Effect, Flag, Operand, Result, require, types
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile.dialect import BASE, TileOp


class RankQueryOp(TileOp):
    result = Result(types.I32)
    pure = True
    format = "attr-dict"


class RankOp(RankQueryOp, name="rank"):
    """The number of this chip in its node.

    %rank = tile.rank
    """


class NumRanksOp(RankQueryOp, name="num_ranks"):
    """How many chips the node has.

    %ranks = tile.num_ranks
    """


class SymmAtOp(TileOp, name="symm_at"):
    """A rank's copy of an array in symmetric memory. It may alias `base`, and no other array.

    %theirs = tile.symm_at %x, %rank : memref<?xf16>
    """

    base = Operand(BASE)
    rank = Operand(types.I32)
    result = Result(BASE, like="base")
    pure = True
    format = "$base `,` $rank attr-dict `:` type($base)"


class RankSyncOp(TileOp):
    """Orders the program's accesses with those of other ranks. None moves across it."""

    side_effects = (Effect.FENCE,)


class SignalOp(RankSyncOp):
    """An op on a word of symmetric memory."""

    base = Operand(BASE)
    offset = Operand(types.INDEX)
    value = Operand(types.INTEGER)

    def verify_op(self) -> None:
        element = self.base.type.element_type
        require(str(element) in ("i32", "i64"), f"needs a signal of i32 or i64, not {element}")
        require(self.value.type == element, f"needs a value of {element}, as its signal is")


class NotifyOp(SignalOp, name="notify"):
    """Finishes the program's earlier accesses, then sets a rank's copy of a signal, or adds to it.

    tile.notify %signals[%i], %one at %rank {add} : memref<?xi64>, i64
    """

    rank = Operand(types.I32)
    add = Flag()
    format = """$base `` `[` $offset `]` `,` $value `at` $rank attr-dict
        `:` type($base) `,` type($value)"""

    def effects(self) -> Iterable[tuple[Effect, ir.Value | None]]:
        return [*super().effects(), (Effect.WRITE, self.base)]


class WaitOp(SignalOp, name="wait"):
    """Waits until each of `count` signals, which are 64 bytes apart, equals the value.

    tile.wait %signals[%i], %one count %n : memref<?xi64>, i64
    """

    count = Operand(types.I32)
    format = """$base `` `[` $offset `]` `,` $value `count` $count attr-dict
        `:` type($base) `,` type($value)"""

    def effects(self) -> Iterable[tuple[Effect, ir.Value | None]]:
        return [*super().effects(), (Effect.READ, self.base)]


class BarrierAllOp(RankSyncOp, name="barrier_all"):
    """As `tile.grid_barrier`, for the programs of all ranks.

    tile.barrier_all
    """

    format = "attr-dict"
