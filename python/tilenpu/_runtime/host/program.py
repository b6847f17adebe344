"""A whole program, which is called like a function."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, zip_longest
from typing import TYPE_CHECKING, Any

import numpy as np

import tilenpu_dialects
from tilenpu._compile.recognition import host_function
from tilenpu._driver.source import SPLIT_MARKER
from tilenpu._importers.model import Array, Model
from tilenpu._ir import blocks_of
from tilenpu._ir.dtypes import dtype_named, dtype_of
from tilenpu._runtime.host.interpreter import HostFunction, static_shape
from tilenpu._runtime.host.scalars import converter
from tilenpu._runtime.host.values import Input, as_given, check_inputs, in_order
from tilenpu._runtime.interception import Interceptor
from tilenpu._runtime.program import KernelProgram, Program
from tilenpu._runtime.saved import GraphContents, encode
from tilenpu._support.diagnostics import trace_of
from tilenpu._support.errors import ArgumentError, CompileError
from tilenpu._support.progress import progress
from tilenpu_dialects.mlir import ir

if TYPE_CHECKING:
    from tilenpu._simulator import Launch


class GraphProgram(Program):
    """Kernels, the order to launch them in, and weights."""

    def __init__(self, contents: GraphContents) -> None:
        self._contents, self.target, self.remarks = contents, contents.target, contents.remarks
        self.budgets = tuple(chain(*(kernel.budgets for kernel in contents.kernels.values())))
        # A kernel's profile finds its own part of these.
        shared = partial(replace, stages={"tile": contents.tile}, remarks=contents.remarks)
        self._kernels = {
            name: KernelProgram(shared(each)) for name, each in contents.kernels.items()
        }
        self._remember_listing()
        with tilenpu_dialects.context():
            module = contents.host.parse()
            function = host_function(module.operation)
            if function is None or not blocks_of(function):
                raise CompileError("the program has no host function")
            self._host = HostFunction(function, self._kernels, contents.constants)
            self._read_signature(function)

    def _read_signature(self, function: ir.OpView) -> None:
        interface, type = self._contents.interface, function.attributes["function_type"].value
        self._name, self._trace = function.attributes["sym_name"].value, trace_of(function)
        given = type.inputs[: len(type.inputs) - len(self._contents.weights)]
        self._inputs = [
            Input(
                f"input {position if name is None else repr(name)}",
                _dtype(dtype, argument, function),
                static_shape(argument) if isinstance(argument, ir.ShapedType) else None,
                is_signless=dtype is None,
            )
            for position, (argument, name, dtype) in enumerate(
                zip_longest(given, interface.input_names, interface.input_dtypes)
            )
        ]
        self._to_scalars = [
            None if isinstance(argument, ir.ShapedType) else converter(argument)
            for argument in given
        ]
        self._output_dtypes = [
            _dtype(dtype, result, function)
            for result, dtype in zip_longest(type.results, interface.output_dtypes)
        ]

    def _remember_listing(self) -> None:
        if listing := self._contents.interface.listing:
            listing.remember()

    def _with_weights_of(self, model: Model) -> GraphProgram:
        return GraphProgram(
            replace(self._contents, weights=model.weights, interface=model.interface)
        )

    def to_bytes(self) -> bytes:
        return encode(self._contents)

    def ir(self, stage: str) -> str:
        """At "tile", one module with the host function; later, a module for each kernel."""
        if self._known_stage(stage) == "tile":
            return self._contents.tile
        return joined_ir(self._kernels.values(), stage)

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        inputs = in_order(self._contents.interface.input_names, inputs, named)
        outputs, _ = self._run(inputs)
        return as_given(outputs, inputs)

    def launch(self, grid: int | Sequence[int], *args: Any) -> Launch:
        """Runs a function on memrefs, as if it were one kernel. Returns its last launch."""
        if self._output_dtypes or not self._kernels or np.any(np.array(grid) != 1):
            message = f"'{self._name}' is a whole program, which chooses its own grids; call it"
            raise ArgumentError(f"{message}: outputs = program(*inputs)", self._trace)
        _, launches = self._run(args)
        if not launches:
            raise ArgumentError(f"'{self._name}' launches nothing on these inputs", self._trace)
        return launches[-1]

    def _run(self, inputs: Sequence[Any]) -> tuple[list[Array], list[Launch]]:
        self._remember_listing()
        if Interceptor.active:
            model = Model(self._contents.host, self._contents.weights, self._contents.interface)
            Interceptor.active.before_run(
                self, inputs, lambda other: other._with_weights_of(model)._run(inputs)[0]
            )
        given = check_inputs(self._name, self._inputs, inputs, self._trace)
        dense = [
            convert(value) if convert else np.require(value, requirements=["C", "A"])
            for value, convert in zip(given, self._to_scalars, strict=True)
        ]
        launches = []
        with progress("Running", self._host.launch_sites) as start:

            def launch(kernel: str, grid: int, arguments: Sequence[Any]) -> None:
                start(kernel)
                launches.append(self._kernels[kernel].launch(grid, *arguments))

            results = self._host([*dense, *self._contents.weights], launch)
        for array, copy in zip(given, dense, strict=True):
            # A function on memrefs writes into its arguments.
            if (
                isinstance(array, np.ndarray)
                and array is not copy
                and array.tobytes() != copy.tobytes()
            ):
                array[...] = copy
        return self._own(results, dense), launches

    def _own(self, results: Sequence[Any], inputs: Sequence[Any]) -> list[Array]:
        """The results as arrays that share memory with nothing else."""
        outputs: list[Array] = []
        for result, dtype in zip(results, self._output_dtypes, strict=True):
            is_array = isinstance(result, np.ndarray)
            array = result.view(dtype) if is_array else np.array(result).astype(dtype)
            is_shared = any(np.may_share_memory(array, other) for other in (*inputs, *outputs))
            outputs.append(array.copy() if is_shared or not array.flags.writeable else array)
        return outputs


def joined_ir(programs: Iterable[Program], stage: str) -> str:
    separator = "\n" if stage == "llvm" else f"\n{SPLIT_MARKER}\n\n"
    return separator.join(program.ir(stage) for program in programs)


def _dtype(declared: str | None, type: ir.Type, function: ir.OpView) -> np.dtype[Any]:
    """That of the type, with the sign that the model declares."""
    stored = dtype_of(type, function)
    return dtype_named(declared) if declared == f"u{stored}" else stored
