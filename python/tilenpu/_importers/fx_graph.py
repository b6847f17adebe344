"""Graphs of functional ATen ops."""

from collections.abc import Sequence

import torch
from torch import fx
from torch_mlir.extras.fx_importer import FxImporter

from tilenpu._driver.source import Source
from tilenpu._importers.fx_decompositions import is_mask
from tilenpu._importers.fx_lines import lines_of
from tilenpu._importers.model import Interface, Model
from tilenpu._importers.torch_mlir_opt import importing, new_context, text_of, to_linalg
from tilenpu._support.diagnostics import SourceLine, Trace

_MISLOWERED = (torch.ops.aten._embedding_bag.default, torch.ops.aten.logcumsumexp.default)


def has_effects(node: fx.Node) -> bool:
    return node.target is torch.ops.higher_order.with_effects


def obstacle(node: fx.Node) -> str | None:
    """Why the op cannot be compiled, where that shows without trying."""
    if has_effects(node):
        return "it has side effects"
    if isinstance(node.target, torch._ops.HigherOrderOperator):
        return "it is control flow"
    if torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ()):
        return "the device has no random number generator"
    if node.target in _MISLOWERED:
        return "torch-mlir would give wrong values for it"
    if node.target is torch.ops.aten.index_put.default:
        indices = [each.meta["val"] for each in node.args[1] if each is not None]
        has_count = any(not is_mask(x) and x.dim() and x.shape[-1] > 1 for x in indices)
        if len(indices) > 1 and any(map(is_mask, indices)) and not has_count:
            return "it has a mask beside another index, which goes wrong if the mask is all false"
    return None


def trace_of_node(node: fx.Node) -> Trace:
    return tuple(SourceLine.of_statement(file, line) for file, line in lines_of(node))


def import_nodes(
    nodes: Sequence[fx.Node], outputs: Sequence[fx.Node]
) -> tuple[list[fx.Node], Model]:
    """The other nodes that `nodes` read, and the function from those to `outputs`."""
    operands = dict.fromkeys(operand for node in nodes for operand in node.all_input_nodes)
    inside = set(nodes)
    inputs = [operand for operand in operands if operand not in inside]
    return inputs, import_function(inputs, nodes, outputs)


def import_function(
    inputs: Sequence[fx.Node], nodes: Sequence[fx.Node], outputs: Sequence[fx.Node]
) -> Model:
    graph, copies = fx.Graph(), {}
    for node in inputs:
        copies[node] = graph.placeholder(node.name)
        copies[node].meta["val"] = node.meta["val"]
    for node in nodes:
        copies[node] = copy = graph.node_copy(node, copies.__getitem__)
        copy.meta.pop("tensor_meta", None)
        frames = (f'File "{at.file}", line {at.line},' for at in reversed(trace_of_node(node)))
        copy.stack_trace = "\n".join(frames)
    graph.output([copies[node] for node in outputs])
    owner = fx.GraphModule(torch.nn.Module(), graph)  # where the importer keeps its own constants
    text = to_linalg(_import(owner.graph), "torchdynamo-export-to-torch-backend-pipeline")
    dtypes = tuple(str(node.meta["val"].dtype).removeprefix("torch.") for node in outputs)
    return Model(Source.from_text(text), interface=Interface(output_dtypes=dtypes))


def _import(graph: fx.Graph) -> str:
    importer = FxImporter(context=new_context())
    with importing():
        importer.import_stateless_graph(graph)
    return text_of(importer.module.operation)
