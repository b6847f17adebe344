"""ONNX models whose nodes run on the host, by onnx's reference code, where they cannot compile."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from itertools import chain, groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from onnx.reference import ReferenceEvaluator

from tilenpu._importers.model import Model
from tilenpu._importers.onnx_graph import OnnxGraph, is_constant, op_of, operands, read_graph
from tilenpu._importers.onnx_model import import_onnx
from tilenpu._importers.onnx_shapes import shape_of
from tilenpu._runtime.host.program import joined_ir
from tilenpu._runtime.host.values import Input, as_given, as_tuple, check_inputs, in_order
from tilenpu._runtime.program import Program
from tilenpu._support.diagnostics import Diagnostic, note
from tilenpu._support.errors import ArgumentError, CompileError, UnsupportedError
from tilenpu._support.files import read_whole

if TYPE_CHECKING:
    from tilenpu._simulator import Launch

_Stage: TypeAlias = tuple[OnnxGraph, Callable[..., Any]]
"""Consecutive nodes, and what runs them."""


def compile_with_fallback(path: Path, build: Callable[[Model], Program]) -> Program:
    graph = read_graph(read_whole(path), str(path))
    on_host: dict[str, Diagnostic] = {}
    while True:
        try:
            if not on_host:
                return build(import_onnx(graph))
            stages = [
                (part, _evaluator(part) if is_host else build(import_onnx(part)))
                for is_host, part in _parts(graph, on_host)
            ]
            break
        except UnsupportedError as error:
            node = graph.node_at(error)
            if node is None or node.name in on_host or is_constant(node):
                raise
            message = f"'{op_of(node)}' runs on the host, since it cannot be compiled"
            on_host[node.name] = Diagnostic("warning", message, error.trace, error.notes)
    for warning in on_host.values():
        warnings.warn(str(warning), RuntimeWarning, stacklevel=3)
    # The outputs, which may be constants, pass through the device's side last.
    last = graph.part([], [value.name for value in graph.model.graph.output])
    return _SplitProgram(
        graph, [*stages, (last, build(import_onnx(last)))], tuple(on_host.values())
    )


def _parts(graph: OnnxGraph, on_host: dict[str, Diagnostic]) -> list[tuple[bool, OnnxGraph]]:
    nodes = [node for node in graph.model.graph.node if not is_constant(node)]
    runs = [(key, list(run)) for key, run in groupby(nodes, lambda node: node.name in on_host)]
    needed = {value.name for value in graph.model.graph.output}
    parts = []
    for is_host, run in reversed(runs):
        if outputs := [name for node in run for name in node.output if name in needed]:
            parts.append((is_host, graph.part(run, outputs)))
            needed.update(*map(operands, run))
    return parts[::-1]


def _evaluator(part: OnnxGraph) -> Callable[..., Any]:
    try:
        evaluator = ReferenceEvaluator(part.model)
    except (NotImplementedError, RuntimeError) as error:
        node = next(node for node in part.model.graph.node if not is_constant(node))
        message = f"'{op_of(node)}' can run neither on the device nor on the host"
        reason = note(None, str(error).partition("\n")[0])
        raise CompileError(message, part.trace_of(node), (reason,)) from None

    def run(*inputs: Any) -> tuple[Any, ...]:
        feeds = dict(zip(part.input_names, inputs, strict=True)) | part.weights
        return tuple(evaluator.run(None, feeds))

    return run


class _SplitProgram(Program):
    def __init__(
        self, graph: OnnxGraph, stages: Sequence[_Stage], reports: tuple[Diagnostic, ...]
    ) -> None:
        self._graph, self._stages = graph, stages
        self._programs = [run for _, run in stages if isinstance(run, Program)]
        self.target = self._programs[0].target
        self.remarks = (*reports, *chain(*(program.remarks for program in self._programs)))
        self.budgets = tuple(chain(*(program.budgets for program in self._programs)))
        self._inputs = [
            Input(f"input {value.name!r}", np.dtype(dtype), shape_of(value), is_signless=False)
            for value, dtype in zip(
                graph.model.graph.input, graph.interface.input_dtypes, strict=False
            )
        ]

    def ir(self, stage: str) -> str:
        return joined_ir(self._programs, stage)

    def launch(self, grid: int | Sequence[int], *args: Any) -> Launch:
        raise ArgumentError("a model is called, not launched: outputs = program(*inputs)")

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        inputs = in_order(self._graph.input_names, inputs, named)
        arrays = check_inputs("main", self._inputs, inputs, ())
        values = dict(zip(self._graph.input_names, arrays, strict=True))
        for part, run in self._stages:
            outputs = as_tuple(run(*(values[name] for name in part.input_names)))
            values.update(
                zip((value.name for value in part.model.graph.output), outputs, strict=True)
            )
        return as_given(outputs, inputs)

    def to_bytes(self) -> bytes:
        raise UnsupportedError(
            "a program that runs ops on the host cannot be saved", self.remarks[0].trace
        )
