"""Finds the shapes of an ONNX graph's values, of which torch-mlir needs at least the ranks."""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

# What exporters compute shapes with. Each gives about as many elements as it takes.
_SHAPE_ARITHMETIC = {
    *("Add", "Div", "Equal", "Mod", "Mul", "Neg", "Sub", "Where", "Cast", "Constant", "Identity"),
    *("Concat", "Gather", "Reshape", "Size", "Slice", "Squeeze", "Unsqueeze"),
}


def without_wrong_shapes(model: onnx.ModelProto) -> onnx.ModelProto:
    """torch-mlir believes the shapes that a model declares, where onnxruntime computes its own."""
    for node in model.graph.node:  # onnx's inference adds a window that the definition lacks
        if any(each.name == "auto_pad" and each.s.startswith(b"SAME") for each in node.attribute):
            for each in node.attribute:
                if each.name == "ceil_mode":
                    each.i = 0
    try:
        return onnx.shape_inference.infer_shapes(model, strict_mode=True, data_prop=True)
    except onnx.shape_inference.InferenceError:
        del model.graph.value_info[:]
        for value in model.graph.output:
            if value.type.HasField("tensor_type"):
                value.type.tensor_type.ClearField("shape")
        return onnx.shape_inference.infer_shapes(model, strict_mode=True, data_prop=True)


def with_shapes(model: onnx.ModelProto) -> onnx.ModelProto:
    """onnx's inference follows only some shape arithmetic, so the rest is folded for it."""
    model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    if not _lacks_a_rank(model.graph):
        return model
    while _fold(model):
        model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    return model


def shape_of(value: onnx.ValueInfoProto) -> tuple[int | None, ...]:
    sizes = value.type.tensor_type.shape.dim
    return tuple(size.dim_value if size.HasField("dim_value") else None for size in sizes)


def _shapes(graph: onnx.GraphProto) -> dict[str, tuple[int | None, ...]]:
    values = (*graph.input, *graph.value_info, *graph.output)
    return {v.name: shape_of(v) for v in values if v.type.tensor_type.HasField("shape")}


def _lacks_a_rank(graph: onnx.GraphProto) -> bool:
    shapes = _shapes(graph)
    return any(name and name not in shapes for node in graph.node for name in node.output)


def _fold(model: onnx.ModelProto) -> bool:
    """Makes a Constant of each node on constants or static shapes. Tells if there was one."""
    shapes, changed = _shapes(model.graph), False
    opsets = {used.domain: used.version for used in model.opset_import}
    known = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type == "Shape" and None not in (shape := shapes.get(node.input[0], (None,))):
            operands = {node.input[0]: np.broadcast_to(0, shape)}  # type: ignore[arg-type]
        elif node.op_type in _SHAPE_ARITHMETIC and known.keys() >= set(node.input):
            operands = {name: known[name] for name in node.input}
        else:
            continue
        if (value := _evaluate(node, operands, opsets)) is None:
            continue
        known[node.output[0]] = value
        if node.op_type != "Constant":
            tensor = numpy_helper.from_array(value)
            node.CopyFrom(helper.make_node("Constant", [], node.output, node.name, value=tensor))
            changed = True
    return changed


def _evaluate(node: onnx.NodeProto, operands: dict[str, Any], opsets: dict[str, int]) -> Any:
    """None if it fails, which leaves the node for the compiler to judge."""
    from onnx.reference import ReferenceEvaluator  # slow to import, and seldom needed

    try:
        with np.errstate(all="raise"):
            return np.asarray(ReferenceEvaluator(node, opsets).run(None, operands)[0])
    except (ArithmeticError, LookupError, RuntimeError, TypeError, ValueError):
        return None
