"""What a pass from outside the tree is written with. docs/pass-api.md describes it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tilenpu import _ir
from tilenpu._driver import Pass, option, remark, run_pipeline
from tilenpu._driver.edits import spell_passes
from tilenpu._driver.pipeline_text import parse_passes
from tilenpu._driver.plugins import load_plugin
from tilenpu._ir import before, clone, constant, constant_of, producer, replace, rewrite, users
from tilenpu._targets import target_of
from tilenpu_dialects import erase
from tilenpu_dialects.mlir import ir

__all__ = [
    "Pass",
    "after",
    "before",
    "clone",
    "constant",
    "constant_of",
    "erase",
    "functions",
    "is_inside",
    "load_plugin",
    "option",
    "producer",
    "remark",
    "replace",
    "rewrite",
    "run_passes",
    "target_of",
    "users",
    "walk",
]


def functions(module: ir.Operation) -> list[ir.OpView]:
    """The functions of a module that have a body."""
    ops = _ir.blocks_of(module)[0].operations
    return [op for op in ops if _ir.name_of(op) in ("func.func", "tt.func") and _ir.blocks_of(op)]


def walk(root: ir.Operation | ir.OpView, kind: str | type | None = None) -> list[ir.OpView]:
    """The ops nested in `root`, each before those inside it: all, or those of a name or class."""
    if isinstance(kind, str):
        return [op for op in _ir.walk(root) if _ir.name_of(op) == kind]
    return [op for op in _ir.walk(root) if isinstance(op, kind or object)]


def is_inside(inner: ir.OpView | ir.Value, outer: ir.Operation | ir.OpView) -> bool:
    """Whether an op is, or a value is defined, within the regions of `outer`."""
    owner = inner.owner if isinstance(inner, ir.Value) else inner
    parent = owner.owner if isinstance(owner, ir.Block) else owner.operation.parent
    while parent is not None and parent.operation != outer.operation:
        parent = parent.operation.parent
    return parent is not None


@contextmanager
def after(op: ir.OpView) -> Iterator[None]:
    """New ops go behind `op`, and take its location."""
    with ir.InsertionPoint.after(op), op.location:
        yield


def run_passes(module: ir.Operation, passes: str | Pass | Sequence[str | Pass]) -> None:
    """Runs other passes, from inside one. Ops that were found earlier may be gone afterwards."""
    run_pipeline(module, parse_passes(spell_passes(passes)))
