"""Reads MLIR's textual pipelines, in which our passes may appear beside upstream's."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator
from enum import Enum
from typing import Any

from tilenpu._driver.passes import Pass, find_pass, registered_passes
from tilenpu._driver.runner import Step
from tilenpu._errors import CompileError

_ELEMENT = re.compile(r"(?P<name>[\w.-]+)\s*(?:\{(?P<options>.*)\}|\((?P<nested>.*)\))?", re.DOTALL)
_TOKEN = re.compile(r""""[^"]*"|'[^']*'|.""", re.DOTALL)
_MODULE = "builtin.module"

BOOLEANS = {"": True, "true": True, "1": True, "false": False, "0": False}
"""The spellings of a flag's value that LLVM's tools take, in lower case."""


def parse_pipeline(text: str) -> list[Step]:
    """The steps of a pipeline such as "builtin.module(cse,hivm-plan-memory{reuse=false})"."""
    anchor, *others = [_element(part) for part in _split(text, ",")] or [_element(text)]
    if others or anchor["name"] not in (_MODULE, "any") or anchor["nested"] is None:
        raise CompileError(f"a pass pipeline is wrapped in '{_MODULE}(...)', but '{text}' is not")
    return [_step(_element(part)) for part in _split(anchor["nested"], ",")]


def parse_pass(name: str, options: str) -> Step:
    """The step for the flag `--name=options`. As in mlir-opt, function passes nest themselves."""
    if ours := find_pass(name):
        return _our_pass(ours, options)
    text = f"{name}{{{options}}}" if options else name
    nested = f"func.func({text})"
    if _upstream_complaint(text) and not _upstream_complaint(nested):
        return nested
    return _upstream_pass(text)


def _step(element: re.Match[str]) -> Step:
    if element["nested"] is None and (ours := find_pass(element["name"])):
        return _our_pass(ours, element["options"] or "")
    return _upstream_pass(element[0])


def _our_pass(pass_type: type[Pass], options: str) -> Pass:
    fields = pass_type.options()
    values = {}
    for assignment in _split(options, " "):
        key, _, value = assignment.partition("=")
        if key not in fields:
            known = f"its options are {', '.join(fields)}" if fields else "it has none"
            raise CompileError(f"pass '{pass_type.name}' has no option '{key}'; {known}")
        try:
            values[fields[key].name] = _option_value(value.strip("\"'"), fields[key].default)
        except (KeyError, ValueError):
            raise CompileError(
                f"option '{key}' of pass '{pass_type.name}' takes "
                f"{describe_values(fields[key].default)}, not '{value}'"
            ) from None
    return pass_type(**values)


def _option_value(text: str, default: Any) -> Any:
    if isinstance(default, bool):
        return BOOLEANS[text.lower()]
    if isinstance(default, Enum):
        return {spell_value(member): member for member in type(default)}[text]
    return type(default)(text)


def spell_value(value: Any) -> str:
    """An option's value as a command line spells it."""
    if isinstance(value, Enum):
        return value.name.lower().replace("_", "-")
    return str(value).lower() if isinstance(value, bool) else str(value)


def describe_values(default: Any) -> str:
    """The values that an option with this default takes."""
    if isinstance(default, Enum):
        return f"<{'|'.join(map(spell_value, type(default)))}>"
    return f"<{type(default).__name__}>"


def _upstream_pass(text: str) -> str:
    complaint = _upstream_complaint(text)
    if complaint is None:
        return text
    unknown = re.search(r"'(.*)' does not refer to a registered pass", complaint)
    if unknown is None:
        raise CompileError(f"cannot run '{text}': {' '.join(complaint.split())}")
    name = unknown[1]
    if find_pass(name):
        raise CompileError(f"pass '{name}' runs on the top-level module, so it cannot be nested")
    nearest = difflib.get_close_matches(name, registered_passes(), n=1, cutoff=0.75)
    advice = f"; did you mean '{nearest[0]}'?" if nearest else ""
    raise CompileError(f"unknown pass or option '{name}'{advice}")


def _upstream_complaint(text: str) -> str | None:
    from tilenpu_dialects.mlir import passmanager

    try:
        passmanager.PassManager.parse(f"{_MODULE}({text})")
    except ValueError as error:
        return str(error)
    return None


def _element(text: str) -> re.Match[str]:
    element = _ELEMENT.fullmatch(text)
    if element is None:
        raise CompileError(f"expected a pass in the pipeline, but found '{text}'")
    return element


def _split(text: str, separator: str) -> Iterator[str]:
    """The parts between those separators that are outside brackets and quotes."""
    depth, part = 0, ""
    for token in [*_TOKEN.findall(text), separator]:
        depth += (token in "({") - (token in ")}")
        if token == separator and depth == 0:
            if part.strip():
                yield part.strip()
            part = ""
        else:
            part += token
    if depth != 0:
        raise CompileError(f"unbalanced brackets in '{text}'")
