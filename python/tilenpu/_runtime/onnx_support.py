"""Finds all the nodes of an ONNX model that cannot be compiled."""

from collections.abc import Callable
from dataclasses import dataclass

from tilenpu._importers.model import Model
from tilenpu._importers.onnx_graph import is_constant, line_named, op_of, operands, read_graph
from tilenpu._importers.onnx_model import import_onnx
from tilenpu._support.diagnostics import Diagnostic
from tilenpu._support.errors import UnsupportedError


@dataclass(frozen=True)
class Support:
    refusals: list[Diagnostic]
    untried: list[str]
    """The ops of the nodes whose operands have no known type, for they come from an unknown op."""
    total: int


def support_of(data: bytes, file: str, build: Callable[[Model], object]) -> Support:
    """Each node that fails is cut out, and its results made inputs, until the rest compiles."""
    graph = read_graph(data, file)
    whole, part = graph.model.graph, graph
    refusals: dict[str, Diagnostic] = {}
    untried: set[str] = set()
    typed = {
        each.name for each in (*whole.input, *whole.value_info, *whole.output, *whole.initializer)
    }
    while True:
        try:
            build(import_onnx(part))
            break
        except UnsupportedError as error:
            node = part.node_at(error)
            if node is None or node.name in refusals or is_constant(node):
                raise
            message, names = error.message, f"'{op_of(node)}'"
            message = (
                message if message.startswith(names) else f"{names} cannot be compiled: {message}"
            )
            refusals[node.name] = Diagnostic("error", message, graph.trace_of(node), error.notes)
        untried = {n.name for n in whole.node if not typed >= {*operands(n)}} - refusals.keys()
        kept = [node for node in whole.node if node.name not in {*refusals, *untried}]
        cut = [node for node in whole.node if node.name in {*refusals, *untried}]
        ends = {name for node in cut for name in operands(node)} | {v.name for v in whole.output}
        made = [name for node in kept if not is_constant(node) for name in node.output if name]
        if not (outputs := [name for name in made if name in ends]):
            break
        part = graph.part(kept, outputs)
    in_order = [refusals[name] for name in sorted(refusals, key=lambda name: line_named(name) or 0)]
    ops = sorted({op_of(node) for node in whole.node if node.name in untried})
    return Support(in_order, ops, len({node.name for node in whole.node}))
