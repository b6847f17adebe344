"""The base class of passes, and the registry of their names."""

from __future__ import annotations

import dataclasses
import importlib
import inspect
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, TypeVar

from tilenpu._driver import plugins
from tilenpu._driver.vendor import ALIASES

if TYPE_CHECKING:
    from tilenpu._driver.steps import Step
    from tilenpu_dialects.mlir import ir

_T = TypeVar("_T")

_PASS_PACKAGES = ("_frontends", "_passes")
_REGISTRY: dict[str, type[Pass]] = {}


@dataclasses.dataclass(frozen=True)
class Pass(ABC):
    """A transformation of a module.

    A subclass is a frozen dataclass whose fields are its options. Naming it registers it:

        @dataclass(frozen=True)
        class Unroll(Pass, name="unroll"):
            '''Unrolls loops.'''

            factor: int = option(2, "copies of the body")

            def run(self, module: ir.Operation) -> None: ...
    """

    name: ClassVar[str]
    optional: ClassVar[bool] = False
    """Whether programs are right without it. `--bisect` leaves such passes out."""

    def __init_subclass__(cls, name: str | None = None) -> None:
        if name is None:
            return
        is_built_in = plugins.is_built_in(cls)
        if name in _REGISTRY or (not is_built_in and find_pass(name)):
            raise ValueError(f"there is already a pass named '{name}'")
        if not is_built_in:
            if not re.fullmatch(r"[A-Za-z][\w.-]+", name):
                raise ValueError(f"a pass's name must suit a flag, as 'my-pass' does, not '{name}'")
            plugins.record_class(cls)
        cls.name = name
        _REGISTRY[name] = cls

    @abstractmethod
    def run(self, module: ir.Operation) -> None:
        """Rewrites `module` in place, or raises CompileError."""

    def simplest(self) -> Pass | None:
        """The least that can run in its place: nothing, or itself with no optimisation."""
        return None if self.optional else self


@dataclasses.dataclass(frozen=True)
class AliasAware(Pass):
    """A pass whose analyses read from the module whether arguments may overlap.

    Its option is a short way to record that they may, which the driver does before it runs.
    """

    arguments_alias: bool = dataclasses.field(
        default=False, kw_only=True, metadata={"help": "record that two arguments may overlap"}
    )


class Pipeline(Pass):
    """A pass that is made of others, which are printed, timed and named like any."""

    @abstractmethod
    def steps(self) -> Sequence[Step]: ...

    def run(self, module: ir.Operation) -> None:
        from tilenpu._driver.runner import run_pipeline

        run_pipeline(module, self.steps())


def summary_of(pass_type: type[Pass]) -> str:
    """The first line of the docstring, unless `dataclass` made one up."""
    line = inspect.cleandoc(pass_type.__doc__ or "").partition("\n")[0]
    return "" if line.startswith(f"{pass_type.__name__}(") else line


def option(default: _T, help: str) -> _T:
    """Declares an option of the annotated type: bool, int, float, str, an Enum, or a tuple."""
    return dataclasses.field(default=default, metadata={"help": help})


def find_pass(name: str) -> type[Pass] | None:
    """The pass of this name. To start quickly, only the module that defines it is imported."""
    name = ALIASES.get(name, name)
    if name not in _REGISTRY and name in _homes():
        importlib.import_module(_homes()[name])
    return _REGISTRY.get(name)


def registered_passes() -> dict[str, type[Pass]]:
    """Our passes and those of loaded plugins, by name."""
    for module in _pass_modules():
        importlib.import_module(module)
    return dict(sorted(_REGISTRY.items()))


@cache
def _homes() -> dict[str, str]:
    """The module of each of our passes."""
    definition = re.compile(rb'name="([\w-]+)"')
    sources = _pass_modules().items()
    return {name.decode(): module for module, text in sources for name in definition.findall(text)}


@cache
def _pass_modules() -> dict[str, bytes]:
    """The name and the source of each module that may define a pass."""
    root = Path(__file__).parents[1]
    modules = {}
    for package in _PASS_PACKAGES:
        for path in sorted((root / package).rglob("*.py")):
            name = ".".join(path.relative_to(root.parent).with_suffix("").parts)
            modules[name.removesuffix(".__init__")] = path.read_bytes()
    return modules
