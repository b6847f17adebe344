"""Reads and checks an ONNX model. The location of a node is its line in a listing of the graph."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, filterfalse
from pathlib import Path
from typing import Any

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError

from tilenpu._driver.source import Source
from tilenpu._importers.model import Array, Interface
from tilenpu._importers.onnx_corrections import corrected, opset_of
from tilenpu._importers.onnx_shapes import with_shapes, without_wrong_shapes
from tilenpu._importers.onnx_steps import is_weight
from tilenpu._support.diagnostics import SourceLine, Trace, printable
from tilenpu._support.errors import CompileError, UnsupportedError

# torch-mlir knows many ops only in their later versions.
_OLDEST_OPSET = 17
_INVALID = (
    onnx.checker.ValidationError,
    onnx.shape_inference.InferenceError,
    ArithmeticError,
    LookupError,  # such as an unknown element type
    TypeError,
    ValueError,
)
_LINE = "tilenpu line "


@dataclass(frozen=True)
class OnnxGraph:
    model: onnx.ModelProto
    """Its values have types, and its nodes are named after their lines."""
    weights: dict[str, Array]
    """The large constants, which have become the last inputs."""
    listing: Source

    @property
    def input_names(self) -> tuple[str, ...]:
        return tuple(
            value.name for value in self.model.graph.input if value.name not in self.weights
        )

    @property
    def interface(self) -> Interface:
        inputs = self.model.graph.input[: len(self.input_names)]
        return Interface(
            self.input_names,
            tuple(_dtype_of(value, self.listing.file) for value in inputs),
            tuple(_dtype_of(value, self.listing.file) for value in self.model.graph.output),
            self.listing,
        )

    def trace_of(self, node: onnx.NodeProto) -> Trace:
        return (SourceLine.read(self.listing.file, line_named(node.name) or 0, 1),)

    def node_at(self, error: CompileError) -> onnx.NodeProto | None:
        line = error.line if error.file == self.listing.file else 0
        return next((node for node in self.model.graph.node if line_named(node.name) == line), None)

    def part(self, nodes: Sequence[onnx.NodeProto], outputs: Sequence[str]) -> OnnxGraph:
        """The graph of some nodes and the constants. Its inputs are the other values they read."""
        whole = self.model.graph
        nodes = [*filter(is_constant, whole.node), *filterfalse(is_constant, nodes)]
        known = {name for node in nodes for name in node.output}
        known |= {tensor.name for tensor in whole.initializer}
        types = {value.name: value for value in (*whole.value_info, *whole.output, *whole.input)}
        read = dict.fromkeys(n for n in chain(*map(operands, nodes), outputs) if n not in known)
        weights = {name: self.weights[name] for name in read if name in self.weights}
        inputs = [*(name for name in read if name not in weights), *weights]
        ends = (
            [types.get(n) or onnx.ValueInfoProto(name=n) for n in end] for end in (inputs, outputs)
        )
        graph = onnx.helper.make_graph(
            nodes, "main", *ends, whole.initializer, value_info=whole.value_info
        )
        model = onnx.helper.make_model(graph, opset_imports=self.model.opset_import)
        return OnnxGraph(model, weights, self.listing)


def line_named(name: str) -> int | None:
    return int(name.removeprefix(_LINE)) if name.startswith(_LINE) else None


def op_of(node: onnx.NodeProto) -> str:
    """As the user wrote it, for the node may be one step of that."""
    return str(node.doc_string)


def is_constant(node: onnx.NodeProto) -> bool:
    return bool(node.op_type == "Constant")


def operands(node: onnx.NodeProto) -> list[str]:
    """The names that a node reads, through its subgraphs too."""
    names = list(filter(None, node.input))
    for graph in (field.g for field in node.attribute if field.HasField("g")):
        own = {value.name for value in (*graph.input, *graph.initializer)}
        own |= {name for inner in graph.node for name in inner.output}
        names += [name for inner in graph.node for name in operands(inner) if name not in own]
    return names


def read_graph(data: bytes, file: str) -> OnnxGraph:
    """The model in a file's bytes. Its external data is beside `file`."""
    model = _decode(data, file)
    if (opset := opset_of(model)) > (newest := onnx.defs.onnx_opset_version()):
        raise CompileError(f"{file} has opset {opset}, and the onnx package knows up to {newest}")
    try:
        weights = _lift_weights(model.graph)
        onnx.checker.check_model(model)
        model = _upgraded(onnx.inliner.inline_local_functions(model))
        listing = Source("\n".join(map(_describe, model.graph.node)), file)
        model = with_shapes(without_wrong_shapes(model))
        model.graph.name = "main"
        for line, node in enumerate(model.graph.node, 1):
            node.name, node.doc_string = f"{_LINE}{line}", node.op_type
        model = corrected(model, weights)
    except _INVALID as error:
        reason = " ".join(str(error).split())
        raise CompileError(f"{file} is not a valid ONNX model: {reason}") from None
    listing.remember()
    return OnnxGraph(model, weights, listing)


def _decode(data: bytes, file: str) -> onnx.ModelProto:
    try:
        model = onnx.load_model_from_string(data)
        if not model.graph.output:
            raise DecodeError
        onnx.load_external_data_for_model(model, str(Path(file).parent))
    except DecodeError:
        raise CompileError(f"{file} is not an ONNX model, or is truncated or damaged") from None
    except _INVALID as error:
        raise CompileError(f"the external data of {file} cannot be read: {error}") from None
    return model


def _lift_weights(graph: onnx.GraphProto) -> dict[str, Array]:
    """Turns the large constants into the last inputs, and returns their values."""
    initialized = {tensor.name for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name not in initialized]
    lifted = {}
    for name, tensor, holder, place in list(_constants(graph)):
        array = onnx.numpy_helper.to_array(tensor)
        if is_weight(array):
            inputs.append(onnx.helper.make_tensor_value_info(name, tensor.data_type, tensor.dims))
            array.flags.writeable = False
            lifted[name] = array
            del holder[place]
        else:  # The importer reads every type from raw bytes, but only some from typed fields.
            tensor.CopyFrom(onnx.numpy_helper.from_array(array, tensor.name))
    del graph.input[:]
    graph.input.extend(inputs)
    return lifted


def _constants(graph: onnx.GraphProto) -> Iterator[tuple[str, onnx.TensorProto, Any, int]]:
    """Each constant with the list that holds it and its place there, from the last to the first."""
    for place, tensor in reversed(list(enumerate(graph.initializer))):
        yield tensor.name, tensor, graph.initializer, place
    for place, node in reversed(list(enumerate(graph.node))):
        if is_constant(node) and [field.name for field in node.attribute] == ["value"]:
            yield node.output[0], node.attribute[0].t, graph.node, place


def _upgraded(model: onnx.ModelProto) -> onnx.ModelProto:
    if opset_of(model) < 9 and any(node.op_type == "Scan" for node in model.graph.node):
        return model  # The upgrade would drop the batch axis of the model's own inputs.
    if any(not used.domain and used.version < _OLDEST_OPSET for used in model.opset_import):
        with suppress(RuntimeError, onnx.version_converter.ConvertError):  # an op has no upgrade
            return onnx.version_converter.convert_version(model, _OLDEST_OPSET)
    return model


def _dtype_of(value: onnx.ValueInfoProto, file: str) -> str:
    if value.type.tensor_type.elem_type not in onnx.helper.get_all_tensor_dtypes():
        raise UnsupportedError(
            f"'{value.name}' of {file} is not a tensor, as inputs and outputs must be"
        )
    return str(onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type))


def _describe(node: onnx.NodeProto) -> str:
    line = f"{', '.join(node.output)} = {node.op_type}({', '.join(node.input)})"
    line += f"  # node '{node.name}'" if node.name else ""
    return printable(line)
