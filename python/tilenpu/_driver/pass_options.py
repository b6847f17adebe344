"""The values of passes' options, from and to the text of a pipeline."""

from __future__ import annotations

import dataclasses
import types
import typing
from enum import Enum
from typing import Any

from tilenpu._driver.passes import Pass
from tilenpu._support.errors import CompileError

BOOLEANS = {"": True, "true": True, "1": True, "false": False, "0": False}
"""The spellings of a flag's value that LLVM's tools take, in lower case."""


@dataclasses.dataclass(frozen=True)
class PassOption:
    field: dataclasses.Field[Any]
    kind: Any
    """That of the value, or of each element of a list."""
    is_list: bool

    @property
    def is_required(self) -> bool:
        return self.field.default is self.field.default_factory is dataclasses.MISSING

    @property
    def values(self) -> str:
        """What it takes, such as `<int>`."""
        is_enum = issubclass(self.kind, Enum)
        kind = "|".join(map(spell, self.kind)) if is_enum else self.kind.__name__
        return f"<{kind}>,..." if self.is_list else f"<{kind}>"

    @property
    def help(self) -> str:
        text = self.field.metadata.get("help", "")
        if self.is_required:
            return f"{text} (required)".lstrip()
        has_default = self.field.default not in (dataclasses.MISSING, None, "", ())
        return f"{text} (default: {spell(self.field.default)})".lstrip() if has_default else text

    def read(self, text: str) -> Any:
        """Raises KeyError or ValueError if the text is not such a value."""
        if text[:1] + text[-1:] in ('""', "''", "{}"):
            text = text[1:-1]
        if self.is_list:
            return tuple(self._read_one(part.strip()) for part in text.split(",") if text)
        return self._read_one(text)

    def _read_one(self, text: str) -> Any:
        if self.kind is bool:
            return BOOLEANS[text.lower()]
        if issubclass(self.kind, Enum):
            return {spell(member): member for member in self.kind}[text]
        return self.kind(text)


def options_of(pass_type: type[Pass]) -> dict[str, PassOption]:
    """By their names on a command line."""
    if any(isinstance(member, dataclasses.Field) for member in vars(pass_type).values()):
        raise CompileError(
            f"pass '{pass_type.name}' has options, so it needs @dataclass(frozen=True)"
        )
    fields = [field for field in dataclasses.fields(pass_type) if field.init]
    hints = typing.get_type_hints(pass_type) if fields else {}
    return {f.name.replace("_", "-"): _option(pass_type, f, hints[f.name]) for f in fields}


def _option(pass_type: type[Pass], field: dataclasses.Field[Any], hint: Any) -> PassOption:
    match typing.get_origin(hint), typing.get_args(hint):
        case ((types.UnionType | typing.Union), (kind, types.NoneType)):
            return _option(pass_type, field, kind)
        case origin, (kind, types.EllipsisType()) if origin is tuple:
            is_list = True
        case _:
            kind, is_list = hint, False
    if kind in (bool, int, float, str) or isinstance(kind, type(Enum)):
        return PassOption(field, kind, is_list)
    raise CompileError(
        f"option '{field.name}' of pass '{pass_type.name}' must be a bool, int, float, str or "
        f"Enum, or a tuple[..., ...] of one, but is {hint}"
    )


def spell(value: Any) -> str:
    """An option's value as a command line spells it."""
    if isinstance(value, Enum):
        return value.name.lower().replace("_", "-")
    if isinstance(value, tuple | list):
        return ",".join(map(spell, value))
    return str(value).lower() if isinstance(value, bool) else str(value)
