"""MLIR's textual pipelines, in which our passes and the vendor's may appear beside upstream's."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Iterator
from typing import Any

from tilenpu._driver import plugins, vendor
from tilenpu._driver.pass_options import options_of, spell
from tilenpu._driver.passes import Pass, find_pass, registered_passes
from tilenpu._driver.steps import Group, Inserted, Step
from tilenpu._driver.vendor import VendorPass
from tilenpu._support.errors import CompileError

_ELEMENT = re.compile(r"(?P<name>[\w.-]+)\s*(?:\{(?P<options>.*)\}|\((?P<nested>.*)\))?", re.DOTALL)
_TOKEN = re.compile(r""""[^"]*"|'[^']*'|[\w.=-]+|.""", re.DOTALL)
_MODULE = "builtin.module"


class UnknownPassError(CompileError):
    def __init__(self, name: str) -> None:
        super().__init__(f"unknown pass or option '{name}'{suggestion(name, registered_passes())}")
        self.name = name


def parse_pipeline(text: str) -> list[Step]:
    """The steps of a pipeline such as "builtin.module(cse,hivm-plan-memory{in-place=false})"."""
    anchor, *others = [_element(part) for part in split(text, ",")] or [_element(text)]
    if others or anchor["name"] not in (_MODULE, "any") or anchor["nested"] is None:
        raise CompileError(f"a pass pipeline is wrapped in '{_MODULE}(...)', but '{text}' is not")
    return list(_steps(anchor["nested"], "%s"))


def parse_passes(text: str) -> list[Step]:
    """The steps of a list such as "cse,my-pass{size=4}". Function passes nest themselves."""
    steps = []
    for element in map(_element, split(text, ",")):
        if element["nested"] is None:
            steps.append(parse_pass(element["name"], element["options"] or ""))
        else:
            steps += _steps(element["nested"] if element["name"] == _MODULE else element[0], "%s")
    return steps


def parse_pass(name: str, options: str) -> Step:
    """The step for the flag `--name=options`. As in mlir-opt, function passes nest themselves."""
    return _step(
        name,
        options.removeprefix("{").removesuffix("}") if options[:1] == "{" else options,
        "%s",
        "func.func(%s)",
    )


def _steps(text: str, nesting: str) -> Iterator[Step]:
    """A step for each pass. Only MLIR's keep their nesting: the others visit every function."""
    for element in map(_element, split(text, ",")):
        if element["nested"] is None:
            yield _step(element["name"], element["options"] or "", nesting)
        else:
            yield from _steps(element["nested"], nesting % f"{element['name']}(%s)")


def _step(name: str, options: str, *nestings: str) -> Step:
    if ours := find_pass(name):
        return _our_pass(ours, options)
    texts = [nesting % (f"{name}{{{options}}}" if options else name) for nesting in nestings]
    complaints = []
    for text in texts:
        if (complaint := _upstream_complaint(text)) is None:
            return text
        complaints.append(complaint)
    if "does not refer to a registered pass" not in complaints[0]:
        raise CompileError(f"cannot run '{texts[0]}': {' '.join(complaints[0].split())}")
    if plugins.load_installed() and (installed := find_pass(name)):
        return _our_pass(installed, options)
    if (flag := name.removeprefix(vendor.PREFIX)) in vendor.vendor_passes():
        return VendorPass(flag, options)
    if flag != name and not vendor.vendor_passes():
        raise CompileError(f"'{name}' needs the vendor's tools: pip install ascendnpu-ir")
    raise UnknownPassError(name)


def suggestion(name: str, known: Iterable[str]) -> str:
    nearest = difflib.get_close_matches(name, known, n=1, cutoff=0.75)
    return f"; did you mean '{nearest[0]}'?" if nearest else ""


def _our_pass(pass_type: type[Pass], text: str) -> Pass:
    with plugins.located_errors(f"cannot make pass '{pass_type.name}': "):
        return pass_type(**_option_values(pass_type, text))


def _option_values(pass_type: type[Pass], text: str) -> dict[str, Any]:
    options, name = options_of(pass_type), pass_type.name
    values = {}
    for assignment in split(text, " "):
        key, _, value = assignment.partition("=")
        if key not in options:
            known = f"its options are {', '.join(options)}" if options else "it has none"
            if name in vendor.vendor_passes():
                known += f"; '{vendor.PREFIX}{name}' is the vendor's pass"
            raise CompileError(f"pass '{name}' has no option '{key}'; {known}")
        try:
            values[options[key].field.name] = options[key].read(value)
        except (KeyError, ValueError):
            raise CompileError(
                f"option '{key}' of pass '{name}' takes {options[key].values}, not '{value}'"
            ) from None
    for key, option in options.items():
        if option.is_required and option.field.name not in values:
            raise CompileError(f"pass '{name}' needs the option {key}={option.values}")
    return values


def spell_step(step: Step) -> str:
    """The text that gives this step."""
    match step:
        case str():
            return step
        case Inserted():
            return spell_step(step.step)
        case Group():
            return ",".join(map(spell_step, step.steps))
        case VendorPass():
            options = step.options
        case Pass():
            options = " ".join(
                f"{key}={_quoted(spell(value))}"
                for key, option in options_of(type(step)).items()
                if (value := getattr(step, option.field.name)) != option.field.default
            )
    return f"{step.name}{{{options}}}" if options else step.name


def _quoted(text: str) -> str:
    if re.fullmatch(r"[\w.,+/-]+", text):
        return text
    return f'"{text}"' if "'" in text else f"'{text}'"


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


def split(text: str, separator: str) -> Iterator[str]:
    """The parts between those separators that are outside brackets and quotes."""
    depth, part = 0, ""
    for token in [*_TOKEN.findall(text), separator]:
        depth += (token in ("(", "{")) - (token in (")", "}"))
        if token == separator and depth == 0:
            if part.strip():
                yield part.strip()
            part = ""
        else:
            part += token
    if depth != 0:
        raise CompileError(f"unbalanced brackets in '{text}'")
