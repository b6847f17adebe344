"""Finds the kernels of a file, and the cores that each runs on."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from tilenpu._ascendc.declarations import Declarations
from tilenpu._ascendc.tokens import Tokens
from tilenpu._support.diagnostics import SourceLine, Trace
from tilenpu._support.errors import CompileError


class Cores(NamedTuple):
    """Of one block."""

    cube: int
    vector: int


_VECTOR, _CUBE, _MIXED = Cores(0, 1), Cores(1, 0), Cores(1, 2)
_TASK_TYPE = re.compile(r"KERNEL_TYPE_(?:(AI[CV])_ONLY|MIX_(AI[CV])_1_([012]))")
_OF_CUBE = {"A1", "B1", "A2", "B2", "CO1", "L0A", "L0B", "L0C"}
_CUBE_API = {"Mmad", "Fixpipe", "MatmulType"}
_IN_UB_BY_DEFAULT = ("TBuf", "LocalMemAllocator")
_OF_VECTOR = {"VECIN", "VECOUT", "VECCALC", "LCM", "UB"}
SERVES_MATMUL = "serveJobs"
"""What REGIST_MATMUL_OBJ calls, unless the file is for cube cores only."""


@dataclass(frozen=True)
class Kernel:
    name: str
    parameters: tuple[str | None, ...]
    cores: Cores
    is_template: bool
    trace: Trace


def kernels_in(tokens: Tokens) -> dict[str, Kernel]:
    marks = (index for index in range(len(tokens)) if tokens[index] == "__global__")
    kernels: dict[str, Kernel] = {}
    for kernel in filter(None, (_kernel_at(tokens, mark) for mark in marks)):
        # A launch knows only the name.
        if kernels.get(kernel.name, kernel).cores != kernel.cores:
            message = f"two kernels are named '{kernel.name}', but need different cores"
            raise CompileError(message, kernel.trace)
        kernels[kernel.name] = kernel
    return kernels


def _kernel_at(tokens: Tokens, mark: int) -> Kernel | None:
    """None for a declaration, or for what the compiler will refuse."""
    start = mark
    while start > 0 and tokens[start - 1] not in (";", "{", "}"):
        start -= 1
    opening = tokens.find(("(",), mark)
    while tokens[opening - 1] in ("__mix__", "__attribute__"):
        opening = tokens.find(("(",), tokens.after(opening))
    body = tokens.find(("{", ";"), opening)
    if tokens[body] != "{" or body not in tokens.partner:
        return None
    first = tokens.start_of_name(opening - 1)
    name = tokens.all[tokens.find(("<", "("), first) - 1]
    trace = (SourceLine.of_statement(name.file, name.line),)
    is_template = tokens.find(("template",), start, mark) < mark
    definition = range(start, tokens.partner[body])
    cores = (
        _stated_cores(tokens, definition, trace)
        or _needed_cores(tokens, Declarations(tokens).reached_from(definition))
        # A template may be handed the class that does its work.
        or (is_template and _needed_cores(tokens, range(len(tokens))))
        or _VECTOR
    )
    return Kernel(name.text, _parameter_names(tokens, opening), cores, is_template, trace)


def _parameter_names(tokens: Tokens, opening: int) -> tuple[str | None, ...]:
    names: list[str | None] = []
    index, closing, depth = opening + 1, tokens.partner[opening], 0
    while index <= closing:
        text = tokens[index]
        depth += (text == "<") - (len(text) if set(text) == {">"} else 0)
        if index == closing or (text == "," and depth == 0):
            is_named = tokens[index - 1].isidentifier() and tokens[index - 2] not in ("(", ",")
            names.append(tokens[index - 1] if is_named else None)
        index = tokens.after(index)
    return tuple(names)


def _stated_cores(tokens: Tokens, definition: range, trace: Trace) -> Cores | None:
    for index in definition:
        match tokens[index]:
            case "__vector__":
                return _VECTOR
            case "__cube__":
                return _CUBE
            case "__mix__":
                ratio = "".join(tokens[at] for at in range(index + 1, tokens.after(index + 1)))
                if ratio not in ("(0,1)", "(1,0)", "(1,1)", "(1,2)"):
                    raise CompileError("__mix__ takes (0, 1), (1, 0), (1, 1) or (1, 2)", trace)
                return Cores(int(ratio[1]), int(ratio[3]))
            case "KERNEL_TASK_TYPE_DEFAULT":
                if not (found := _TASK_TYPE.fullmatch(tokens[index + 2])):
                    raise CompileError(f"the 910B has no kernel type '{tokens[index + 2]}'", trace)
                return _VECTOR if "AIV" in found.groups() else Cores(1, int(found[3] or 0))
    return None


def _needed_cores(tokens: Tokens, code: Iterable[int]) -> Cores | None:
    """The vendor's compiler goes by the kernel's instructions. This goes by its words."""
    uses_cube = uses_vector = False
    for index in code:
        word, is_position = tokens[index], tokens[index - 1] == "::"
        uses_cube |= word in _CUBE_API or (is_position and word in _OF_CUBE)
        uses_vector |= word == SERVES_MATMUL or (is_position and word in _OF_VECTOR)
        if word in _IN_UB_BY_DEFAULT:
            uses_vector |= tokens[index + 1] != "<" or tokens[index + 2] == ">"
    if uses_cube:
        return _MIXED if uses_vector else _CUBE
    return _VECTOR if uses_vector else None
