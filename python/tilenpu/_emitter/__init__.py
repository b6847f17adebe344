"""Writes finished HIVM for the 910B as Ascend C, over the basic API alone.

Every op has a rule, in the module for its kind. A memref disappears into a tensor at its planned
address, and a tile op becomes the instructions that cover it.
"""

from __future__ import annotations

import functools
import re
from pathlib import Path

from tilenpu._analysis.layout import static_layout
from tilenpu._driver import run_pipeline
from tilenpu._emitter import (
    control,
    cube,
    dma,
    elementwise,
    filling,
    memrefs,
    messages,
    rearranging,
    reductions,
    scalars,
    sync,
)
from tilenpu._emitter.code import Code, identifier
from tilenpu._emitter.elements import c_type, is_known
from tilenpu._emitter.function import UNKNOWN_SIZE, Function, element_of, unknown
from tilenpu._emitter.numbers import Number
from tilenpu._emitter.views import Buffer
from tilenpu._hivm.abi import Entries, Signature, entries_of, parameter_of, signature_of
from tilenpu._hivm.launch_comment import comment_for, ends_in_grid
from tilenpu._hivm.legality import require_legal
from tilenpu._ir import blocks_of, find, is_used
from tilenpu._support.errors import UnsupportedError
from tilenpu._targets import target_of
from tilenpu_dialects import hivm
from tilenpu_dialects.hacc import ArgType
from tilenpu_dialects.hivm import AddressSpace
from tilenpu_dialects.mlir import ir

__all__ = [
    "ascend_c",
    "control",
    "cube",
    "dma",
    "elementwise",
    "filling",
    "kernel_name",
    "memrefs",
    "messages",
    "rearranging",
    "reductions",
    "scalars",
    "sync",
]

_SUPPLIED_NAMES: dict[ArgType | None, str] = {
    ArgType.WORKSPACE: "workspace",
    ArgType.SYNC_BLOCK_LOCK: "locks",
}
_LITERALS = re.compile(r'"(?:[^"\\\n]|\\.)*"|//.*')


def kernel_name(signature: Signature) -> str:
    """Of the C function. Plain names such as `exp` are taken."""
    stem = identifier(signature.name).rstrip("_")
    return stem if stem.endswith("_kernel") else f"{stem or 'npu'}_kernel"


def ascend_c(module: ir.Operation) -> str:
    """Consumes the module. Raises UnsupportedError for what the basic API cannot express."""
    entries = entries_of(module)
    if (target := target_of(module)).registers:
        message = f"Ascend C is emitted for the 910B only, and this is compiled for {target.name}"
        raise UnsupportedError.at(entries.functions[0], message)
    signature = signature_of(module, entries)
    run_pipeline(module, ["lower-affine"])
    require_legal(module, entries)
    code = Code()
    names = _parameter_names(code, signature)
    parameters = [
        f"{'GM_ADDR' if parameter.is_array else c_type(parameter.element)} {name}"
        for parameter, name in zip(signature.parameters, names, strict=True)
        if name
    ]
    code.call("InitSocState")
    code.call("SetSaturationFlag<SaturationMode::FLOAT>", "false")
    for function in entries.functions:
        f = Function(function, code, signature.sub_blocks, entries.is_mixed)
        if entries.is_mixed:
            with code.block(f"if ASCEND_IS_{'AIC' if f.is_cube else 'AIV'}"):
                _emit_body(f, names, ends_in_grid(signature))
        else:
            _emit_body(f, names, ends_in_grid(signature))
    head = f"__global__ {_cores(entries, signature)} void {kernel_name(signature)}("
    kernel = "\n".join([_wrapped(head, parameters), "{", *code.lines, "}", ""])
    preamble = '#include "kernel_operator.h"\n\nusing namespace AscendC;\n'
    return "\n".join([comment_for(signature), preamble, *_helpers_for(kernel), kernel])


def _parameter_names(code: Code, signature: Signature) -> list[str]:
    """Empty for the one that the C function does not take."""
    hints = [
        _SUPPLIED_NAMES.get(parameter.supplied) or identifier(parameter.name or "") or f"arg{k}"
        for k, parameter in enumerate(signature.parameters)
    ]
    if ends_in_grid(signature):
        hints[-3:] = [f"grid_{axis}" for axis in "xyz"]
    code.name(cube.TURN)
    code.name(kernel_name(signature))
    return [
        "" if parameter.supplied is ArgType.FFTS_BASE_ADDRESS else code.name(hint)
        for parameter, hint in zip(signature.parameters, hints, strict=True)
    ]


def _cores(entries: Entries, signature: Signature) -> str:
    """Only a kernel that is launched as a mixed one has flags between cores."""
    if entries.is_mixed:
        return f"__mix__(1, {signature.sub_blocks})"
    if find(entries.functions[0], hivm.SyncBlockOp, hivm.SyncBlockSetOp):
        return "__mix__(0, 1)" if entries.cube is None else "__mix__(1, 0)"
    return "__vector__" if entries.cube is None else "__cube__"


def _wrapped(head: str, parameters: list[str]) -> str:
    lines = [head]
    for position, parameter in enumerate(parameters):
        if len(lines[-1]) + len(parameter) > 98:
            lines[-1:] = lines[-1].rstrip(), "    "
        lines[-1] += parameter + ", " * (position + 1 < len(parameters))
    return "\n".join(lines) + ")"


def _emit_body(f: Function, names: list[str], has_grid: bool) -> None:
    function = f.op
    [block] = blocks_of(function)
    for position, (argument, name) in enumerate(zip(block.arguments, names, strict=True)):
        if not is_known(element_of(argument)):
            raise f.refusal(f"with a parameter of type {argument.type}")
        if isinstance(argument.type, ir.MemRefType):
            sizes = [UNKNOWN_SIZE if n is None else n for n in static_layout(argument.type)[0]]
            buffer = Buffer(name, AddressSpace.GM, 0, pointer=name)
            f.views[argument] = memrefs.view_of_type(f, argument, buffer, sizes)
            if is_used(argument) and parameter_of(argument).supplied is None:
                f.whole(f.views[argument])
        elif has_grid and position >= len(names) - 3:
            f.scalars[argument] = Number(name, 1, 2**31 - 1, is_wide=False)
        else:
            f.scalars[argument] = unknown(name, element_of(argument)) if name else 0
    multiplies = bool(find(function, hivm.MmadL1Op))
    if multiplies:
        f.code.add(f"uint32_t {cube.TURN} = beginProducts();")
    f.emit(block.operations)
    f.code.note("")
    if multiplies:
        f.code.call("endProducts")
    if not f.code.lines[-1].endswith("<PIPE_ALL>();"):
        f.barrier("ALL")


@functools.cache
def _helpers() -> list[tuple[str, str]]:
    """The name and the text of each paragraph of the file, of which none needs a later one."""
    _, *paragraphs = Path(__file__).with_name("helpers.asc").read_text("utf-8").split("\n\n")
    named = (re.search(r"(?m)(?:^struct|^#define|inline \w+) (\w+)", text) for text in paragraphs)
    return [
        (name[1], text.rstrip() + "\n")
        for name, text in zip(named, paragraphs, strict=True)
        if name
    ]


def _helpers_for(kernel: str) -> list[str]:
    used: list[str] = []
    words = set(re.findall(r"\w+", _LITERALS.sub("", kernel)))
    for name, text in reversed(_helpers()):
        if name in words:
            used.insert(0, text)
            words.update(re.findall(r"\w+", _LITERALS.sub("", text)))
    return used
