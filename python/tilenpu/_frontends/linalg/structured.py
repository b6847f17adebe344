"""The pass that turns linalg ops on tiles into `tile` ops."""

from __future__ import annotations

from dataclasses import dataclass

from tilenpu import _ir
from tilenpu._driver import Pass, remark, run_pipeline
from tilenpu._frontends.linalg import tensors
from tilenpu._frontends.linalg.generic import Generic, as_result, require_static
from tilenpu._frontends.linalg.reductions import Reduction, lower_reduce
from tilenpu._support.errors import UnsupportedError
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir

# How the names of the ops that may be left begin.
_KEPT = (
    *("tile.", "arith.", "math.", "scf.", "func.", "memref."),
    *("tensor.splat", "tensor.extract", "tensor.insert", "tensor.empty"),
)


@dataclass(frozen=True)
class LowerStructuredOps(Pass, name="linalg-ops-to-tile"):
    """Turns linalg ops on tiles into arithmetic on tiles, reductions and dots.

    Expects: linalg and `tensor` ops on static tensors, among any `tile`, `scf` and scalar ops.
    Guarantees: no linalg op, no tensor of rank 0, and of the `tensor` ops only splats, and the
    extraction and insertion of elements and of slices that keep their rank. A generic that is
    neither parallel nor associative is a scalar loop, with a remark.
    """

    def run(self, module: ir.Operation) -> None:
        _ir.rewrite(module, _ir.by_name({"linalg.fill": [_fill], "linalg.reduce": [lower_reduce]}))
        run_pipeline(module, ["linalg-generalize-named-ops,lower-affine"])
        _ir.rewrite(module, _lower)
        run_pipeline(module, ["canonicalize"])  # folds tensors of rank 0 away
        for op in list(_ir.walk(module)):
            _finish(op)


def _fill(op: ir.OpView) -> ir.Value | None:
    scalar, destination = op.operands
    if not op.results or scalar.type != _ir.element_type(destination):
        return None
    require_static(op)
    return as_result(scalar, destination.type)


def _generic(op: ir.OpView) -> list[ir.Value]:
    generic = Generic(op)
    if not generic.writes_each_element_once:
        reason = "its outputs are not indexed by its parallel loops"
    elif not generic.reduced:
        return generic.in_parallel()
    elif (results := Reduction(generic).lower()) is not None:
        return results
    else:
        reason = "its reduction is not known to be associative"
    remark(op.location, f"this linalg op runs as a scalar loop, because {reason}")
    return generic.in_scalar_loops()


def _assert(op: ir.OpView) -> list[ir.Value]:
    return list(tile.AssertOp(op.operands[0], message=op.attributes["msg"].value).results)


_RULES: dict[str, _ir.Rule] = {"cf.assert": _assert, "linalg.generic": _generic, **tensors.RULES}


def _lower(op: ir.OpView) -> ir.Value | list[ir.Value] | None:
    scalar = tensors.without_axes(op)
    return scalar or _RULES.get(_ir.name_of(op), lambda _: None)(op)


def _finish(op: ir.OpView) -> None:
    """Gives a value to what is still undefined, and refuses what no later pass knows."""
    name = _ir.name_of(op)
    if not name.startswith(_KEPT):
        raise UnsupportedError.at(op, f"'{name}' cannot be converted to the tile dialect")
    for type in op.results.types:
        if isinstance(type, ir.RankedTensorType) and (
            min(type.shape, default=0) < 1 or isinstance(type.element_type, ir.IndexType)
        ):
            raise UnsupportedError.at(op, f"'{name}' gives {type}, which cannot be a tile")
    if name == "tensor.empty":
        with _ir.before(op):
            _ir.replace(op, _ir.constant(0, op.result.type))
