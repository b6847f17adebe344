"""Turns an ATen graph into calls of compiled programs.

The host keeps only the views that the graph returns, which must alias what they view, and the ops
that the user lets it run.
"""

from __future__ import annotations

import operator
import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import has_free_symbols

from tilenpu._compile.options import Options
from tilenpu._importers.fx_graph import has_effects, import_nodes, obstacle, trace_of_node
from tilenpu._runtime.host.values import as_tuple, to_numpy, to_torch
from tilenpu._runtime.program import Program, compile_cached
from tilenpu._support.diagnostics import Diagnostic, Trace, note
from tilenpu._support.errors import CompileError, InternalError, UnsupportedError
from tilenpu._targets import Target

ADVICE = 'to run it on the host, pass options={"host_fallback": True} to torch.compile'


@dataclass
class _CannotCompile(Exception):
    node: fx.Node
    reason: str


def place(
    graph: fx.GraphModule, target: Target, options: Options, host_fallback: bool
) -> fx.GraphModule:
    """A module that takes and returns what `graph` does."""
    on_host: set[fx.Node] = set()
    while True:
        try:
            return _Placer(target, options).place(graph, on_host)
        except _CannotCompile as refusal:
            node, reason = refusal.node, refusal.reason
        if not host_fallback:
            notes = (note(None, reason), note(None, ADVICE))
            raise UnsupportedError(
                f"'{_name_of(node)}' cannot be compiled", trace_of_node(node), notes
            )
        for twin in graph.graph.nodes:
            if _kind(twin) == _kind(node):
                on_host |= {twin, *filter(_is_item, twin.users)}
                message = (
                    f"'{_name_of(twin)}' runs on the host, since it cannot be compiled: {reason}"
                )
                warning = Diagnostic("warning", message, trace_of_node(twin)[:1])
                warnings.warn(str(warning), RuntimeWarning, stacklevel=1)


def is_static(node: fx.Node) -> bool:
    value = node.meta.get("val")
    values = value if isinstance(value, list | tuple) else [value]
    return not any(
        isinstance(v, torch.SymInt | torch.SymFloat | torch.SymBool)
        or (isinstance(v, torch.Tensor) and has_free_symbols(v))
        for v in values
    )


def _name_of(node: fx.Node) -> str:
    return str(node.args[1] if has_effects(node) else node.target)


def _kind(node: fx.Node) -> str:
    """Equal for nodes that do the same to operands of the same types."""
    arguments = fx.map_arg((node.args, node.kwargs), lambda operand: operand.meta.get("val"))
    return f"{node.target}{arguments}"


def _is_item(node: fx.Node) -> bool:
    return node.target is operator.getitem


def _is_view(node: fx.Node) -> bool:
    if _is_item(node):
        return _is_view(node.args[0])
    return (
        getattr(node.target, "is_view", False) or node.target is torch.ops.aten._unsafe_view.default
    )


def _obstacle(node: fx.Node) -> str | None:
    if not all(map(is_static, (node, *node.all_input_nodes))):
        return "a size or a number in it depends on the data"
    return obstacle(node)


class _Placer:
    def __init__(self, target: Target, options: Options) -> None:
        self._target, self._options = target, options
        self._graph = fx.Graph()
        self._copies: dict[fx.Node, fx.Node] = {}

    def place(self, graph: fx.GraphModule, on_host: Collection[fx.Node]) -> fx.GraphModule:
        *body, output = graph.graph.nodes
        for node in body:
            if node.op != "call_function":
                self._copy(node)
        calls = (node for node in body if node.op == "call_function")
        for is_host, group in groupby(calls, on_host.__contains__):
            nodes = list(group)
            for node in nodes if is_host else self._offload(nodes):
                self._copy(node)
        self._copy(output)
        return fx.GraphModule(graph, self._graph)

    def _copy(self, node: fx.Node) -> None:
        self._copies[node] = self._graph.node_copy(node, self._copies.__getitem__)

    def _offload(self, nodes: list[fx.Node]) -> list[fx.Node]:
        """Adds a call of one program for consecutive nodes. Returns the views that it leaves."""
        on_device = set(nodes)
        views: list[fx.Node] = []
        outputs: list[fx.Node] = []
        for node in reversed(nodes):
            if any(user not in on_device or user in views for user in node.users):
                (views if _is_view(node) else outputs).insert(0, node)
        if outputs:
            inputs, program = self._compile(_needed(nodes, outputs), outputs)
            call = self._graph.call_function(
                _runner(program, outputs), tuple(self._copies[node] for node in inputs)
            )
            for position, node in enumerate(outputs):
                self._copies[node] = self._graph.call_function(operator.getitem, (call, position))
        return views

    def _compile(
        self, nodes: list[fx.Node], outputs: list[fx.Node]
    ) -> tuple[list[fx.Node], Program]:
        for position, node in enumerate(nodes):
            if reason := _obstacle(node):
                self._blame(
                    nodes[:position], trace_of_node(node)
                )  # an op may come before its check
                raise _CannotCompile(node, reason)
        try:
            return self._try(nodes, outputs)
        except InternalError:  # a bug is no reason to run on the host
            raise
        except CompileError as error:
            self._blame(nodes, error.trace)
            raise

    def _try(self, nodes: list[fx.Node], outputs: list[fx.Node]) -> tuple[list[fx.Node], Program]:
        inputs, model = import_nodes(nodes, outputs)
        return inputs, compile_cached(model, self._target, self._options)

    def _blame(self, nodes: list[fx.Node], trace: Trace) -> None:
        """Raises for the first op of a source line that fails alone, if there is one."""
        suspects = {
            _kind(node): node
            for node in reversed(nodes)
            if not _is_item(node) and _may_be_at(node, trace)
        }
        for node in reversed(suspects.values()):
            items = list(filter(_is_item, node.users))
            try:
                self._try([node, *items], items or [node])
            except InternalError:
                raise
            except CompileError as alone:
                raise _CannotCompile(node, alone.message) from None


def _may_be_at(node: fx.Node, trace: Trace) -> bool:
    lines = [(at.file, at.line) for at in trace_of_node(node)]
    return not trace or (trace[0].file, trace[0].line) in lines


def _needed(nodes: Sequence[fx.Node], outputs: Collection[fx.Node]) -> list[fx.Node]:
    needed = set(outputs)
    for node in reversed(nodes):
        if node in needed:
            needed.update(node.all_input_nodes)
    return [node for node in nodes if node in needed]


def _runner(program: Program, outputs: Sequence[fx.Node]) -> Any:
    strides = [node.meta["val"].stride() for node in outputs]

    def run_on_device(*inputs: torch.Tensor) -> list[torch.Tensor]:
        tensors = map(to_torch, as_tuple(program(*map(to_numpy, inputs))))
        return list(map(_with_strides, tensors, strides))

    return run_on_device


def _with_strides(tensor: torch.Tensor, strides: tuple[int, ...]) -> torch.Tensor:
    """Laid out as eager PyTorch would have it, which later views rely on."""
    if tensor.stride() == strides:
        return tensor
    return torch.empty_strided(tensor.shape, strides, dtype=tensor.dtype).copy_(tensor)
