"""The file format of a saved program: a signature, a version, and compressed JSON.

zlib's checksum finds a truncated or damaged file. Reading one runs no code from it.
"""

import json
import struct
import zlib
from dataclasses import asdict, dataclass, replace
from typing import Any

from tilenpu._budget import Budget, Buffer
from tilenpu._diagnostics import Diagnostic, SourceLine
from tilenpu._driver.source import Source
from tilenpu._errors import CompileError

_SIGNATURE = b"\x89TILENPU"  # not valid UTF-8, so that no MLIR text starts with it
_VERSION = 1
_HEADER = struct.Struct(f"<{len(_SIGNATURE)}sI")


@dataclass(frozen=True)
class Recipe:
    """What a program was compiled from."""

    source: Source
    options: dict[str, Any]


@dataclass(frozen=True)
class Contents:
    """All that a program is."""

    hivm: Source
    """Finished HIVM whose locations, written or implied, are the lines that errors name."""
    target: str
    stages: dict[str, str]
    """The text of each stage, without locations."""
    remarks: tuple[Diagnostic, ...] = ()
    budgets: tuple[Budget, ...] = ()
    recipe: Recipe | None = None
    """Kept if the flags assume that arguments do not overlap, for a launch in which they do."""


def is_saved(data: bytes) -> bool:
    return data.startswith(_SIGNATURE[:1]) and _SIGNATURE.startswith(data[: len(_SIGNATURE)])


def encode(contents: Contents) -> bytes:
    return _HEADER.pack(_SIGNATURE, _VERSION) + zlib.compress(json.dumps(asdict(contents)).encode())


def decode(data: bytes, file: str) -> Contents:
    try:
        signature, version = _HEADER.unpack_from(data)
        if signature != _SIGNATURE:
            raise CompileError(f"{file} is not a saved program")
        if version > _VERSION:
            raise CompileError(
                f"{file} was saved by a newer tilenpu: its format is version {version}, "
                f"and this one reads up to version {_VERSION}"
            )
        fields = json.loads(zlib.decompress(data[_HEADER.size :]))
        return Contents(
            _source(fields["hivm"]),
            str(fields["target"]),
            dict(fields["stages"]),
            tuple(map(_diagnostic, fields["remarks"])),
            tuple(map(_budget, fields.get("budgets", ()))),
            _recipe(fields["recipe"]) if fields.get("recipe") else None,
        )
    except (struct.error, zlib.error, KeyError, TypeError, ValueError):
        raise CompileError(f"the saved program {file} is truncated or damaged") from None


def _source(fields: dict[str, Any]) -> Source:
    return Source(str(fields["text"]), str(fields["file"]))


def _recipe(fields: dict[str, Any]) -> Recipe:
    return Recipe(_source(fields["source"]), dict(fields["options"]))


def _budget(fields: dict[str, Any]) -> Budget:
    return replace(Budget(**fields), buffers=tuple(map(_buffer, fields["buffers"])))


def _buffer(fields: dict[str, Any]) -> Buffer:
    source, last_use = (fields[key] and SourceLine(**fields[key]) for key in ("source", "last_use"))
    return replace(Buffer(**fields), source=source, last_use=last_use)


def _diagnostic(fields: dict[str, Any]) -> Diagnostic:
    trace = tuple(SourceLine(**position) for position in fields["trace"])
    notes = tuple(map(_diagnostic, fields["notes"]))
    return Diagnostic(fields["severity"], fields["message"], trace, notes)
