"""Brings a tensor program down to few kinds of op, with upstream's passes and transforms."""

from __future__ import annotations

from dataclasses import dataclass

from tilenpu._driver import Pass, run_pipeline
from tilenpu._frontends.graph.views import filler_of
from tilenpu._ir import before, blocks_of, build, name_of, walk
from tilenpu._support.errors import CompileError
from tilenpu_dialects import erase, mlir
from tilenpu_dialects.mlir import ir

# Upstream takes these ops apart only through transform ops.
_DECOMPOSE = """
!any = !transform.any_op
!pack = !transform.op<"linalg.pack">
!unpack = !transform.op<"linalg.unpack">
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !any {transform.readonly}) {
    %softmaxes = transform.structured.match ops{["linalg.softmax"]} in %root : (!any) -> !any
    transform.structured.decompose_interface %softmaxes : (!any) -> !any
    %packs = transform.structured.match ops{["linalg.pack"]} in %root : (!any) -> !pack
    transform.structured.lower_pack %packs : (!pack) -> (!transform.op<"tensor.pad">,
      !transform.op<"tensor.expand_shape">, !transform.op<"linalg.transpose">)
    %unpacks = transform.structured.match ops{["linalg.unpack"]} in %root : (!any) -> !unpack
    transform.structured.lower_unpack %unpacks : (!unpack) -> (!transform.op<"tensor.empty">,
      !transform.op<"linalg.transpose">, !transform.op<"tensor.collapse_shape">,
      !transform.op<"tensor.extract_slice">, !transform.op<"linalg.copy">)
    %generated = transform.structured.match attributes{graph.generated} in %root : (!any) -> !any
    transform.structured.rewrite_in_destination_passing_style %generated : (!any) -> !any
    %functions = transform.structured.match ops{["func.func"]} in %root : (!any) -> !any
    transform.apply_patterns to %functions {
      transform.apply_patterns.tensor.decompose_concat
    } : !any
    transform.yield
  }
}
"""


@dataclass(frozen=True)
class Normalize(Pass, name="graph-normalize"):
    """Folds constants and reshapes, and spells all computation on tensors as `linalg.generic`.

    Expects: a module with one public function on tensors or memrefs.
    Guarantees: calls are inlined. Concatenations are insertions, and each pad has one value.
    No named `linalg` op, `arith` or `math` op on tensors, or `affine` op remains.
    """

    def run(self, module: ir.Operation) -> None:
        entry_of(module)
        run_pipeline(module, ["inline,symbol-dce,canonicalize"])
        for op in list(filter(_works_only_on_tensors, walk(module))):
            _put_on_tensors(op)
        for op in filter(_computes_its_elements, walk(module)):
            op.attributes["graph.generated"] = ir.UnitAttr.get()
        parsed = ir.Module.parse(_DECOMPOSE)
        script = parsed.operation.clone(ir.InsertionPoint(blocks_of(module)[0]))
        run_pipeline(module, ["transform-interpreter"])
        erase(script)
        generalize = "convert-elementwise-to-linalg,linalg-generalize-named-ops"
        run_pipeline(module, [f"{generalize},lower-affine,canonicalize,cse"])


def _works_only_on_tensors(op: ir.OpView) -> bool:
    """Upstream's decompositions of these would drop what they write to a memref."""
    return name_of(op) in ("linalg.softmax", "linalg.pack", "linalg.unpack") and not op.results


def _put_on_tensors(op: ir.OpView) -> None:
    def as_tensor(memref: ir.Value) -> ir.Value:
        type = ir.RankedTensorType.get(memref.type.shape, memref.type.element_type)
        return build("bufferization.to_tensor", [memref], type)

    source, target, *others = op.operands
    with before(op):
        operands = [as_tensor(source), as_tensor(target), *others]
        result = build(name_of(op), operands, operands[1].type, **dict(op.attributes.items()))
        mlir.bufferization.MaterializeInDestinationOp(None, result, target, writable=True)
    erase(op)


def _computes_its_elements(op: ir.OpView) -> bool:
    """A pad with one value stays, as a load can do that on the way."""
    if name_of(op) != "tensor.pad":
        return name_of(op) == "tensor.generate"
    [body] = blocks_of(op)
    return len(body.operations) > 1 or filler_of(op) in list(body.arguments)


def entry_of(module: ir.Operation) -> ir.OpView:
    """The function that the program starts in."""
    functions = [op for op in blocks_of(module)[0].operations if name_of(op) == "func.func"]
    public = [op for op in functions if blocks_of(op) and not _is_private(op)]
    if len(public) != 1:
        message = f"a tensor program needs one public function, but this has {len(public)}"
        raise CompileError.at(public[1] if public else module, message)
    return public[0]


def _is_private(function: ir.OpView) -> bool:
    visibility = function.attributes.get("sym_visibility")
    return visibility is not None and visibility.value != "public"
