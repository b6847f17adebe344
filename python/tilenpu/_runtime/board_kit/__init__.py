"""Writes a folder with all that it takes to try one launch on a real chip."""

from __future__ import annotations

import io
import json
import os
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING, Any

import numpy as np

from tilenpu._emitter import kernel_name
from tilenpu._emitter.elements import bits_in, c_type
from tilenpu._hivm.abi import Parameter, Signature
from tilenpu._hivm.launch_comment import signature_in
from tilenpu._runtime import snapshots
from tilenpu._simulator import Launch, device
from tilenpu._support.errors import ArgumentError, Error, UnsupportedError
from tilenpu._support.files import write_whole
from tilenpu._targets import Target
from tilenpu_dialects.hacc import ArgType

if TYPE_CHECKING:
    from tilenpu._runtime.program import KernelProgram

_TEMPLATES = ("main.asc", "CMakeLists.txt", "run.sh", "README.md")
_KINDS = {"float16": "F16", "bfloat16": "BF16", "float32": "F32", "float64": "F64"}


def write_kit(
    folder: str | os.PathLike[str],
    program: KernelProgram,
    grid: int | Sequence[int],
    args: Sequence[Any],
) -> None:
    """Runs the launch on copies of its arrays."""
    inputs: snapshots.Storages = {}
    views = snapshots.capture_arguments(args, inputs)
    if len(inputs) < len(views) and program._contents.recipe:
        program = program._for_overlaps
    source = program.ir("ascendc")
    signature = signature_in(source)
    assert signature is not None
    if program._executable.follows_addresses(grid, args):
        message = "a board kit cannot be made of a kernel that gets addresses as integers"
        raise UnsupportedError(message)
    outputs, launches = _simulate(program, grid, args, views, inputs)
    if launches[0].blocks == 0:
        raise ArgumentError("a board kit needs a grid that is not empty")
    files = {"kernel.asc": source.encode()}
    for number, start in enumerate(inputs):
        files[f"data/{number}.input.bin"] = inputs[start]
        files[f"data/{number}.expected.bin"] = bytes(outputs[start])
    fields = _fields(signature, launches, args, views, inputs) | {
        "chip": Target.of(program.target).name
    }
    for name in _TEMPLATES:
        template = Template(Path(__file__).with_name(f"{name}.in").read_text("utf-8"))
        files[name] = template.safe_substitute(fields).encode()
    try:
        Path(folder, "data").mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Error(f"cannot write a board kit to '{folder}': {error.strerror}") from None
    for name, data in files.items():
        write_whole(Path(folder, name), data)
    Path(folder, "run.sh").chmod(0o755)


def _simulate(
    program: KernelProgram,
    grid: int | Sequence[int],
    args: Sequence[Any],
    views: dict[int, snapshots.View],
    inputs: snapshots.Storages,
) -> tuple[dict[int, bytearray], list[Launch]]:
    """Twice, of which the second finds its data in L2."""
    memory = {start: bytearray(data) for start, data in inputs.items()}
    owners = {start: np.frombuffer(data, np.uint8) for start, data in memory.items()}
    given = [
        views[k].over(owners[views[k].storage]) if k in views else arg for k, arg in enumerate(args)
    ]
    with device(program.target, timing=True, trap=False) as simulated:
        for _ in range(2):
            for start, data in inputs.items():
                memory[start][:] = data
            with redirect_stdout(io.StringIO()):
                program._executable.launch(grid, given)
    return memory, simulated.launches


def _fields(
    signature: Signature,
    launches: list[Launch],
    args: Sequence[Any],
    views: dict[int, snapshots.View],
    inputs: snapshots.Storages,
) -> dict[str, object]:
    cold, warm = launches
    numbers = {start: number for number, start in enumerate(inputs)}
    names: dict[int, list[str]] = {start: [] for start in inputs}
    given, arguments = iter(enumerate([*args, *cold.grid])), []
    for parameter in signature.parameters:
        if parameter.supplied is not None:
            arguments.append("workspace" if parameter.supplied is ArgType.WORKSPACE else "locks")
            continue
        position, value = next(given)
        if view := views.get(position):
            names[view.storage].append(parameter.name or f"argument {position}")
            arguments.append(
                f"memory[{numbers[view.storage]}] + {view.offset}".removesuffix(" + 0")
            )
        else:
            arguments.append(
                "(uint8_t*)nullptr" if parameter.is_array else _literal(parameter, value)
            )
    arrays = []
    for start, listed in names.items():
        dtypes = {view.dtype for view in views.values() if view.storage == start}
        dtype = dtypes.pop() if len(dtypes) == 1 else "uint8"
        size = next(v for v in views.values() if v.storage == start).over(inputs[start]).itemsize
        kind, width = _KINDS.get(dtype, "Exact"), 1 if dtype == "uint8" else size
        label = json.dumps(" and ".join(listed)).replace("\\u", "u").replace("?", "\\?")
        arrays.append(f"    {{{label}, Kind::{kind}, {width}, {len(inputs[start])}}},")
    return {
        "kernel": kernel_name(signature),
        "grid": " x ".join(map(str, cold.grid)),
        "blocks": cold.blocks,
        "workspace_bytes": signature.workspace_bytes * cold.blocks,
        "lock_words": signature.lock_words,
        "lock_value": signature.lock_value,
        "arrays": "\n".join(arrays),
        "arguments": ",\n        ".join(arguments),
        "cold": f"{cold.microseconds:.2f}",
        "warm": f"{warm.microseconds:.2f}",
        "cycles": cold.cycles,
    }


def _literal(parameter: Parameter, value: Any) -> str:
    element, type = parameter.element, c_type(parameter.element)
    if "f" not in element:
        number = int(value)
        return f"{type}({number}{'' if abs(number) < 2**31 else 'ULL'})"
    with np.errstate(over="ignore"):
        bits = bits_in(float(value), element) % 2**64
    return f"fromBits<{type}>({bits:#x}ULL) /* {float(value):g} */"
