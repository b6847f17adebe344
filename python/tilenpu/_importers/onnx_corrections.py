"""The ONNX nodes that torch-mlir would lower to wrong values: respelled, or else named."""

from typing import Any

import onnx
from onnx import TensorProto, helper

from tilenpu._importers.onnx_shapes import with_shapes


def mislowered_form(node: onnx.NodeProto) -> str | None:
    """What about the node would give wrong values, if it has no other spelling here."""
    settings = {field.name: helper.get_attribute_value(field) for field in node.attribute}
    match node.op_type:
        case "GridSample" if settings.get("mode") == b"nearest":
            return "the mode 'nearest'"
        case "HammingWindow" if settings.keys() & {"alpha", "beta"}:
            return "coefficients of its own"
        case "LSTM" if any(node.input[7:]):
            return "peepholes"
        case "SoftmaxCrossEntropyLoss" if any(node.input[2:]):
            return "a weighted mean" if settings.get("reduction", b"mean") == b"mean" else None
        case "SpaceToDepth" if settings.get("mode") == b"CRD":
            return "the mode 'CRD'"
    return None


def corrected(model: onnx.ModelProto) -> onnx.ModelProto:
    """The model's values have types. New nodes take the name of the one that they replace."""
    graph = model.graph
    values = (*graph.input, *graph.value_info, *graph.output)
    types = {value.name: value.type.tensor_type for value in values}
    for tensor in graph.initializer:
        types[tensor.name] = helper.make_tensor_type_proto(
            tensor.data_type, tensor.dims
        ).tensor_type
    nodes = [new for node in graph.node for new in _replacement(node, types) or [node]]
    if len(nodes) == len(graph.node):
        return model
    del graph.node[:]
    graph.node.extend(nodes)
    return with_shapes(model)


def _replacement(
    node: onnx.NodeProto, types: dict[str, onnx.TypeProto.Tensor]
) -> list[onnx.NodeProto]:
    def rank(name: str) -> int:
        return len(types[name].shape.dim) if name in types else 0

    steps, inputs = _Steps(node), [*node.input, ""]
    settings = {field.name: field.i for field in node.attribute}
    if node.op_type == "DequantizeLinear" and rank(inputs[2]) == 1:
        # It extends the zero points along an axis as if they had a sign.
        x, scale, zero = node.input
        is_unsigned = types[zero].elem_type in (TensorProto.UINT8, TensorProto.UINT16)
        if is_unsigned and rank(x) and not settings.get("block_size"):
            later_axes = rank(x) - 1 - settings.get("axis", 1) % rank(x)
            shape = steps.add("Constant", value_ints=[-1, *[1] * later_axes])
            centred = steps.difference(x, steps.add("Reshape", zero, shape))
            factor = steps.cast(steps.add("Reshape", scale, shape), TensorProto.FLOAT)
            y = steps.add("Mul", steps.cast(centred, TensorProto.FLOAT), factor)
            steps.cast(y, types[node.output[0]].elem_type)
    elif node.op_type == "QLinearMatMul" and max(rank(inputs[0]), rank(inputs[3])) > 2:
        # It drops the zero points of a product that has a batch.
        a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = node.input
        product = steps.add("MatMul", steps.difference(a, a_zero), steps.difference(b, b_zero))
        y = steps.cast(product, TensorProto.FLOAT)
        for factor in (a_scale, b_scale):
            y = steps.add("Mul", y, steps.cast(factor, TensorProto.FLOAT))
        steps.add("QuantizeLinear", y, steps.cast(scale, TensorProto.FLOAT), zero)
    if steps.nodes:
        steps.nodes[-1].output[:] = node.output
    return steps.nodes


class _Steps:
    """Each method adds nodes, and returns the name of its result."""

    def __init__(self, replaced: onnx.NodeProto) -> None:
        self._replaced = replaced
        self.nodes: list[onnx.NodeProto] = []

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        result = f"{self._replaced.name} step {len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [result], self._replaced.name, **attributes))
        return result

    def cast(self, value: str, type: int) -> str:
        return self.add("Cast", value, to=type)

    def difference(self, *operands: str) -> str:
        return self.add("Sub", *(self.cast(each, TensorProto.INT32) for each in operands))
