"""ONNX models. The location of a node is its line in a listing of the graph."""

import re
import warnings
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError
from torch_mlir.extras import onnx_importer

from tilenpu._diagnostics import SourceLine, Trace
from tilenpu._driver.source import Source
from tilenpu._errors import CompileError, UnsupportedError
from tilenpu._host.model import Array, Interface, Model
from tilenpu._importers.torch_mlir_opt import (
    LoweringError,
    new_context,
    run_passes,
    text_of,
    to_linalg,
)
from tilenpu._ir import blocks_of, walk
from tilenpu_dialects.mlir import ir

# Axes, pads and scales must be constants for torch-mlir. They are far smaller than this.
_LARGEST_INLINE_CONSTANT = 256
_INVALID = (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, ValueError)
_LINE = "tilenpu line "
# torch-mlir knows many ops only in their later versions.
_OLDEST_OPSET = 17
_DECOMPOSE = "func.func(torch-decompose-complex-ops,canonicalize)"
_UNKNOWN_SHAPE = re.compile(r"!torch\.vtensor(?!<\[[\d,]*\],(?!unk))")


def read_onnx(data: bytes, file: str) -> Model:
    """The model in a file's bytes. Its external data is beside `file`."""
    try:
        model = onnx.load_model_from_string(data)
        if not model.graph.output:
            raise DecodeError
        onnx.load_external_data_for_model(model, str(Path(file).parent))
    except DecodeError:
        raise CompileError(f"{file} is not an ONNX model, or is truncated or damaged") from None
    except _INVALID as error:
        raise CompileError(f"the external data of {file} cannot be read: {error}") from None
    return import_onnx(model, file)


def import_onnx(model: onnx.ModelProto, file: str) -> Model:
    """The model as linalg on tensors. It consumes `model`."""
    constants = {tensor.name for tensor in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name not in constants]
    try:
        weights = _lift_weights(model.graph, inputs)
        onnx.checker.check_model(model)
        model = _upgraded(onnx.inliner.inline_local_functions(model))
        model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    except _INVALID as error:
        reason = " ".join(str(error).split())
        raise CompileError(f"{file} is not a valid ONNX model: {reason}") from None
    listing = Source("\n".join(map(_describe, model.graph.node)), file)
    listing.remember()
    interface = Interface(
        tuple(value.name for value in inputs),
        tuple(_dtype_of(value, file) for value in inputs),
        tuple(_dtype_of(value, file) for value in model.graph.output),
        listing,
    )
    return Model(Source.from_text(_lower(model, file)), tuple(weights), interface)


def _lift_weights(graph: onnx.GraphProto, inputs: list[onnx.ValueInfoProto]) -> list[Array]:
    """Turns the large constants into inputs that follow `inputs`, and returns their values."""
    lifted = {}
    for name, tensor, holder, entry in list(_constants(graph)):
        array = onnx.numpy_helper.to_array(tensor)
        if array.size > _LARGEST_INLINE_CONSTANT:
            inputs = [
                *inputs,
                onnx.helper.make_tensor_value_info(name, tensor.data_type, tensor.dims),
            ]
            lifted[name] = array
            del holder[entry]
        else:  # The importer reads every type from raw bytes, but only some from typed fields.
            tensor.CopyFrom(onnx.numpy_helper.from_array(array, tensor.name))
    del graph.input[:]
    graph.input.extend(inputs)
    return list(lifted.values())


def _constants(graph: onnx.GraphProto) -> Iterator[tuple[str, onnx.TensorProto, Any, int]]:
    """Each constant with the list that holds it and its place there, from the last to the first."""
    for place, tensor in reversed(list(enumerate(graph.initializer))):
        yield tensor.name, tensor, graph.initializer, place
    for place, node in reversed(list(enumerate(graph.node))):
        if node.op_type == "Constant" and [field.name for field in node.attribute] == ["value"]:
            yield node.output[0], node.attribute[0].t, graph.node, place


def _upgraded(model: onnx.ModelProto) -> onnx.ModelProto:
    if any(not used.domain and used.version < _OLDEST_OPSET for used in model.opset_import):
        with suppress(RuntimeError, onnx.version_converter.ConvertError):  # an op has no upgrade
            return onnx.version_converter.convert_version(model, _OLDEST_OPSET)
    return model


def _dtype_of(value: onnx.ValueInfoProto, file: str) -> str:
    if not value.type.tensor_type.elem_type:
        raise UnsupportedError(
            f"'{value.name}' of {file} is not a tensor, as inputs and outputs must be"
        )
    return str(onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type))


def _describe(node: onnx.NodeProto) -> str:
    line = f"{', '.join(node.output)} = {node.op_type}({', '.join(node.input)})"
    line += f"  # node '{node.name}'" if node.name else ""
    return "".join(letter if letter.isprintable() else "?" for letter in line)


def _lower(model: onnx.ModelProto, file: str) -> str:
    try:
        return _to_linalg(_import(model, file))
    except LoweringError as error:
        nodes = model.graph.node
        line = error.line if error.file == file else _first_failing_line(model, file)
        if not line:
            raise UnsupportedError(f"{file} cannot be compiled: {error.message}") from None
        raise error.about(nodes[line - 1].op_type, _trace(file, line)) from None


def _first_failing_line(model: onnx.ModelProto, file: str) -> int | None:
    """Finds the node behind a failure that names none, by lowering ever shorter beginnings."""
    types = {value.name: value for value in (*model.graph.value_info, *model.graph.output)}

    def fails(count: int) -> bool:
        start = onnx.ModelProto()
        start.CopyFrom(model)
        del start.graph.node[count:], start.graph.output[:]
        made = (name for node in start.graph.node for name in node.output)
        start.graph.output.extend(types[name] for name in made if name in types)
        try:
            _to_linalg(_import(start, file))
        except LoweringError:
            return True
        return False

    count = len(model.graph.node)
    return bisect_left(range(1, count), True, key=fails) + 1 if count else None


def _to_linalg(module: str) -> str:
    module = run_passes(module, "func.func(convert-torch-onnx-to-torch)", _DECOMPOSE)
    # Inferring shapes costs more than all the rest, and most models already have theirs.
    if not _UNKNOWN_SHAPE.search(module):
        with suppress(LoweringError):
            return to_linalg(module, "inline,func.func(torch-scalarize-shapes)", _DECOMPOSE)
    return to_linalg(module, "torch-onnx-to-torch-backend-pipeline")


def _import(model: onnx.ModelProto, file: str) -> str:
    """The model in the `torch` dialect."""
    model.graph.name = "main"
    for line, node in enumerate(model.graph.node, 1):
        node.name = f"{_LINE}{line}"  # which the importer makes the location of its op
    info = onnx_importer.ModelInfo(model)
    with new_context() as context, ir.Location.unknown(), warnings.catch_warnings(action="ignore"):
        module = info.create_module(context=context)
        try:
            importer = onnx_importer.NodeImporter.define_function(info.main_graph, module.operation)
            importer.import_all()
        except (onnx_importer.OnnxImportError, ir.MLIRError) as error:
            raise LoweringError(f"torch-mlir: {str(error).splitlines()[0]}") from None
        for op in blocks_of(module.body.operations[0])[0].operations:
            if isinstance(op.location, ir.NameLoc) and op.location.name_str.startswith(_LINE):
                line = int(op.location.name_str.removeprefix(_LINE))
                for nested in (op, *walk(op)):
                    nested.operation.location = ir.Location.file(file, line, 1)
        return text_of(module.operation)


def _trace(file: str, line: int) -> Trace:
    return (SourceLine.read(file, line, 1),)
