"""What a pass from outside the tree is written with. docs/pass-api.md describes it."""

from __future__ import annotations

from collections.abc import Sequence

from tilenpu import _ir
from tilenpu._driver import AliasAware, Pass, option, remark, run_pipeline
from tilenpu._driver.edits import spell_passes
from tilenpu._driver.pipeline_text import parse_passes
from tilenpu._driver.plugins import load_plugin
from tilenpu._ir import (
    after,
    before,
    blocks_of,
    clone,
    constant,
    constant_of,
    element_type,
    erase_dead_ops,
    is_elementwise,
    is_inside,
    is_splat,
    is_tile,
    kernels,
    name_of,
    producer,
    replace,
    rewrite,
    users,
)
from tilenpu._targets import target_of
from tilenpu_dialects import erase
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

__all__ = [
    "AliasAware",
    "Pass",
    "after",
    "before",
    "blocks_of",
    "clone",
    "constant",
    "constant_of",
    "element_type",
    "erase",
    "erase_dead_ops",
    "functions",
    "is_elementwise",
    "is_inside",
    "is_splat",
    "is_tile",
    "kernels",
    "load_plugin",
    "name_of",
    "option",
    "producer",
    "remark",
    "replace",
    "rewrite",
    "run_passes",
    "shape_of",
    "target_of",
    "users",
    "walk",
]


def functions(module: ir.Operation) -> list[ir.OpView]:
    """The functions of a module that have a body."""
    ops = blocks_of(module)[0].operations
    return [op for op in ops if name_of(op) in ("func.func", "tt.func") and blocks_of(op)]


def walk(root: ir.Operation | ir.OpView, kind: str | type | None = None) -> list[ir.OpView]:
    """The ops nested in `root`, each before those inside it: all, or those of a name or class."""
    return list(_ir.walk(root)) if kind is None else _ir.find(root, kind)


def run_passes(module: ir.Operation, passes: str | Pass | Sequence[str | Pass]) -> None:
    """Runs other passes, from inside one. Ops that were found earlier may be gone afterwards."""
    run_pipeline(module, parse_passes(spell_passes(passes)))
