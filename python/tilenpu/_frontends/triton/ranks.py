"""Translates the external functions through which `tilenpu.language` asks for ops between ranks."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from tilenpu import _ir
from tilenpu._frontends.triton.affine import Pointer
from tilenpu._frontends.triton.forms import as_value
from tilenpu._frontends.triton.translator import Translator
from tilenpu._support.errors import CompileError
from tilenpu_dialects import tile, tt
from tilenpu_dialects.mlir import ir

_PREFIX = "__tilenpu_ranks_"
BARRIER_ALL, WAIT, SET, ADD = (_PREFIX + name for name in ("barrier_all", "wait", "set", "add"))


def is_between_ranks(op: ir.OpView) -> bool:
    return isinstance(op, tt.ExternElementwiseOp) and op.symbol.startswith(_PREFIX)


def translate(translator: Translator, op: tt.ExternElementwiseOp) -> None:
    operands: list[Any] = [
        translator.form(each) if tt.is_pointer(each.type) else translator.value(each)
        for each in op.operands
    ]
    result = None
    match op.symbol.removeprefix(_PREFIX), operands:
        case "symm_at", [Pointer() as pointer, ir.Value() as rank]:
            base = tile.SymmAtOp(pointer.base, rank).result
            translator.forms[op.result] = replace(pointer, base=base)
            return
        case "rank", _:
            result = tile.RankOp().result
        case "num_ranks", _:
            result = tile.NumRanksOp().result
        case "set" | "add" as kind, [Pointer() as pointer, ir.Value() as value, ir.Value() as rank]:
            offset = as_value(pointer.index.offset, pointer.index.type)
            tile.NotifyOp(pointer.base, offset, value, rank, add=kind == "add")
        case "wait", [Pointer() as pointer, ir.Value() as value, ir.Value() as count]:
            offset = as_value(pointer.index.offset, pointer.index.type)
            tile.WaitOp(pointer.base, offset, value, count)
        case "barrier_all", _:
            tile.BarrierAllOp()
        case _:
            raise CompileError.at(op, f"'{op.symbol}' is unknown, or takes other operands")
    translator.values[op.result] = _ir.constant(0, "i32") if result is None else result
