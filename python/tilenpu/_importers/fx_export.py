"""Lowers what `torch.export` gives to linalg. Its parameters and buffers become weights."""

import io
import logging
import warnings

import numpy as np
import torch
from torch import fx
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind

from tilenpu._importers.fx_decompositions import decompositions
from tilenpu._importers.fx_graph import import_function, obstacle, trace_of_node
from tilenpu._importers.model import Array, Interface, Model
from tilenpu._ir.dtypes import NAMES, dtype_named
from tilenpu._support.diagnostics import note
from tilenpu._support.errors import CompileError, UnsupportedError

_CHECKS = (torch.ops.aten._assert_tensor_metadata.default,)


def read_exported(data: bytes, file: str) -> ExportedProgram:
    log = logging.getLogger("torch.export")
    was_disabled, log.disabled = log.disabled, True  # It would print a traceback.
    try:
        return torch.export.load(io.BytesIO(data))
    except Exception:  # torch raises whatever comes to hand
        message = f"{file} is not a file of torch.export.save, or is truncated, damaged or too new"
        raise CompileError(message) from None
    finally:
        log.disabled = was_disabled


def import_exported(exported: ExportedProgram) -> Model:
    with warnings.catch_warnings(action="ignore"):
        exported = exported.run_decompositions(decompositions())
    signature, graph = exported.graph_signature, exported.graph
    for spec in signature.output_specs:
        if spec.kind != OutputKind.USER_OUTPUT:
            raise UnsupportedError(f"the program writes to '{spec.target}', but may only return")
    stored, inputs, weights = {**exported.state_dict, **exported.constants}, [], {}
    for spec, node in zip(signature.input_specs, graph.find_nodes(op="placeholder"), strict=True):
        if spec.kind == InputKind.USER_INPUT:  # Numbers were built in on export.
            inputs += [node] if isinstance(node.meta["val"], torch.Tensor | torch.SymInt) else []
        elif node.users:
            weights[node] = _copy_of(stored[spec.target], node)
    nodes = [n for n in graph.nodes if n.op == "call_function" and n.target not in _CHECKS]
    for node in nodes:
        if reason := obstacle(node):
            message = f"'{node.target}' cannot be compiled"
            raise UnsupportedError(message, trace_of_node(node), (note(None, reason),))
    outputs = graph.output_node().args[0]
    if not all(isinstance(each, fx.Node) for each in outputs):
        raise UnsupportedError("the program returns something other than tensors")
    model = import_function([*inputs, *weights], nodes, outputs)
    names, dtypes = tuple(node.name for node in inputs), tuple(map(_dtype_of, inputs))
    interface = Interface(names, dtypes, model.interface.output_dtypes)
    return Model(model.source, tuple(weights.values()), interface)


def _dtype_of(node: fx.Node) -> str:
    name = str(getattr(node.meta["val"], "dtype", "int64")).removeprefix("torch.")
    if name not in NAMES.values():
        raise UnsupportedError(f"'{node.name}' is {name}, which the device lacks")
    return name


def _copy_of(weight: torch.Tensor, node: fx.Node) -> Array:
    data = weight.detach().reshape(-1).contiguous().view(torch.uint8).numpy().tobytes()
    return np.frombuffer(data, dtype_named(_dtype_of(node))).reshape(weight.shape)
