"""Lowers StableHLO and TOSA to linalg, in a process of its own, as their passes may crash."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from torch_mlir._mlir_libs import _stablehlo

from tilenpu._driver.child import Died, in_child
from tilenpu._driver.source import Source
from tilenpu._importers.model import Array, Interface, Model
from tilenpu._importers.stablehlo_ops import expand_stablehlo
from tilenpu._importers.torch_mlir_opt import text_of
from tilenpu._ir import blocks_of, erase_dead_ops, name_of, replace, walk
from tilenpu._ir.dtypes import NAMES
from tilenpu._support.diagnostics import Diagnostic, printable, trace_of
from tilenpu._support.errors import CompileError, UnsupportedError
from tilenpu_dialects import mlir
from tilenpu_dialects.mlir import ir

_VERSION = re.compile(rb"StableHLO_v(\d{1,4})\.(\d{1,4})\.(\d{1,4})")
_LARGEST_INLINE_CONSTANT = 256
_LEAST_SECONDS, _BYTES_A_SECOND = 60, 10**4
_FOREIGN = ("stablehlo.", "chlo.", "vhlo.", "sdy.", "tosa.", "shape.", "quant.", "complex.")

_PREPARE_STABLEHLO = (
    "func.func(stablehlo-legalize-composite-to-call,stablehlo-legalize-deprecated-ops)",
    "func.func(chlo-legalize-to-stablehlo)",
    "inline{default-pipeline=},symbol-dce,func.func(stablehlo-legalize-quant-to-math)",
)
_FROM_STABLEHLO = (
    "stablehlo-legalize-to-linalg,stablehlo-convert-to-signless,reconcile-unrealized-casts",
    "canonicalize,convert-shape-to-std",
)
_FROM_TOSA = (
    "func.func(tosa-optional-decompositions,canonicalize,tosa-infer-shapes,tosa-make-broadcastable",
    "tosa-to-linalg-named,canonicalize,tosa-to-scf,tosa-to-linalg",
    "tosa-to-arith{include-apply-rescale=true},tosa-to-tensor)",
)


def import_portable(data: bytes | str, file: str) -> Model:
    """From text or bytecode."""
    if isinstance(data, bytes) and (found := _VERSION.search(data[:64])):
        _check_version(list(map(int, found.groups())), file)
    try:
        return in_child(lambda _: _import(data, file), _LEAST_SECONDS + len(data) / _BYTES_A_SECOND)
    except Died as error:
        raise CompileError(f"{file} is damaged, or cannot be lowered: {error.message}") from None


def _check_version(version: list[int], file: str) -> None:
    newest = _stablehlo.get_current_version()
    if version > list(map(int, newest.split("."))):
        raise CompileError(
            f"{file} is StableHLO {'.'.join(map(str, version))}, and tilenpu reads up to {newest}; "
            "serialise it for an older version"
        )


def _import(data: bytes | str, file: str) -> Model:
    with ir.Context() as context, ir.Location.unknown():
        context.enable_multithreading(False)
        context.allow_unregistered_dialects = True  # frameworks leave attributes of their own
        _stablehlo.register_dialect(context)
        _stablehlo.register_stablehlo_passes()
        mlir.torch.register_dialect(context)
        # CHLO has no call that registers it, but this pass depends on it.
        _run(ir.Module.create().operation, file, "func.func(convert-torch-to-stablehlo)")
        module = _parse(data, file)
        is_tosa = any(name_of(op).startswith("tosa.") for op in walk(module))
        _run(module, file, *(["inline,symbol-dce"] if is_tosa else _PREPARE_STABLEHLO))
        functions = [op for op in blocks_of(module)[0] if name_of(op) == "func.func"]
        if len(functions) != 1 or not blocks_of(functions[0]):
            raise CompileError(f"{file} needs one public function, but has {len(functions)}")
        interface, weights = _interface(functions[0], file), _lift_weights(functions[0])
        if is_tosa:
            _run(module, file, *_FROM_TOSA)
        expand_stablehlo(module)
        erase_dead_ops(module)
        _run(module, file, *_FROM_STABLEHLO)
        _refuse_what_is_left(module, file)
        for op in (module, *functions):
            for name in [n for n in op.attributes if "." in n or n in ("arg_attrs", "res_attrs")]:
                del op.attributes[name]
        return Model(Source.from_text(text_of(module)), tuple(weights), interface)


def _parse(data: bytes | str, file: str) -> ir.Operation:
    with _reporting(file, "is truncated or damaged" if isinstance(data, bytes) else ""):
        if isinstance(data, bytes) and _VERSION.search(data[:64]):
            module = _deserialized(data, file)
        else:
            module = ir.Module.parse(data).operation
    for op in walk(module):
        op.operation.location = _in_file(op.location, file)
    return module


def _deserialized(data: bytes, file: str) -> ir.Operation:
    messages: list[str] = []
    context = ir.Context.current

    def keep(diagnostic: ir.Diagnostic) -> bool:
        messages.append(diagnostic.message)
        return True

    with context.attach_diagnostic_handler(keep):
        try:
            return _stablehlo.deserialize_portable_artifact(context, data).operation
        except ValueError:
            reason = "".join(f": {printable(first)}" for first in messages[:1])
            raise CompileError(
                f"{file} is truncated, damaged or not plain StableHLO{reason}"
            ) from None


def _in_file(location: ir.Location, file: str) -> ir.Location:
    """The parser calls its text '-'."""
    if isinstance(location, ir.FileLineColLoc) and location.filename == "-":
        return ir.Location.file(file, location.start_line, location.start_col)
    return location


def _run(module: ir.Operation, file: str, *passes: str) -> None:
    with _reporting(file, "cannot be lowered"):
        mlir.passmanager.PassManager.parse(f"builtin.module({','.join(passes)})").run(module)


@contextmanager
def _reporting(file: str, what: str) -> Iterator[None]:
    try:
        yield
    except ir.MLIRError as error:
        first = next(iter(error.error_diagnostics), None)
        reason = printable(first.message if first else error.message)[:400]
        trace = (
            trace_of(_in_file(ir.Location.from_attr(first.location.attr), file)) if first else ()
        )
        raise CompileError(f"{file} {what}: {reason}" if what else reason, trace) from None


def _interface(function: ir.OpView, file: str) -> Interface:
    def dtype(type: ir.Type) -> str:
        if not isinstance(type, ir.RankedTensorType) or str(type.element_type) not in NAMES:
            raise UnsupportedError.at(
                function, f"{file} takes or returns {type}, which the device lacks"
            )
        return NAMES[str(type.element_type)]

    type = function.type
    return Interface((), tuple(map(dtype, type.inputs)), tuple(map(dtype, type.results)))


def _lift_weights(function: ir.OpView) -> list[Array]:
    """Turns the large constants into the last arguments, and returns their values."""
    [body], weights = blocks_of(function), []
    for op in list(body.operations):
        is_constant = name_of(op) in ("stablehlo.constant", "tosa.const")
        value = op.attributes.get("value", op.attributes.get("values")) if is_constant else None
        if isinstance(value, ir.DenseElementsAttr) and not value.is_splat:
            name = NAMES.get(str(op.result.type.element_type), "")
            if len(value) > _LARGEST_INLINE_CONSTANT and re.fullmatch(r"(float|u?int)\d+", name):
                array = np.array(value).view(name.removeprefix("u"))
                array.flags.writeable = False
                weights.append(array)
                replace(op, body.add_argument(op.result.type, op.location))
    type = ir.FunctionType.get(list(body.arguments.types), function.type.results)
    function.attributes["function_type"] = ir.TypeAttr.get(type)
    if "arg_attrs" in function.attributes:
        del function.attributes["arg_attrs"]
    return weights


def _refuse_what_is_left(module: ir.Operation, file: str) -> None:
    """The notes name the other kinds of op."""
    left: dict[str, Diagnostic] = {}
    for op in walk(module):
        if (name := name_of(op)).startswith(_FOREIGN) and not name.endswith(".return"):
            target = op.attributes.get("call_target_name")
            name += f" @{printable(target.value)}" if target else ""
            message = f"'{name}' of {file} cannot be compiled"
            left.setdefault(name, Diagnostic("note", message, trace_of(op)[:1]))
    if left:
        first, *others = left.values()
        raise UnsupportedError(first.message, first.trace, tuple(others))
