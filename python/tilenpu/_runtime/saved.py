"""The file format of a saved program. Reading one runs no code from it.

After a signature and a version come:
- in version 1, which holds one kernel: compressed JSON;
- in version 2, which holds a whole program: the length of such JSON, the JSON, and the bytes of the
  arrays that it lists, each at a multiple of 64.

Checksums cover all of it, so a truncated or damaged file is found.
"""

from __future__ import annotations

import json
import math
import struct
import zlib
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeVar, get_args

from tilenpu._driver.source import Source
from tilenpu._importers.model import Interface
from tilenpu._support import limits
from tilenpu._support.budget import Budget, Buffer
from tilenpu._support.diagnostics import Diagnostic, Severity, SourceLine
from tilenpu._support.errors import CompileError
from tilenpu._support.files import SAVED_SIGNATURE

if TYPE_CHECKING:
    from tilenpu._importers.model import Array

_KERNEL_VERSION, _GRAPH_VERSION = 1, 2
_HEADER = struct.Struct(f"<{len(SAVED_SIGNATURE)}sI")
_LENGTH = struct.Struct("<Q")
_ALIGNMENT = 64
_DAMAGE = (
    *(struct.error, zlib.error, RecursionError),
    *(ArithmeticError, AttributeError, LookupError, TypeError, ValueError),
)

_T = TypeVar("_T")


@dataclass(frozen=True)
class Recipe:
    """What a program was compiled from."""

    source: Source
    options: dict[str, Any]


@dataclass(frozen=True)
class Contents:
    """All that a kernel is."""

    hivm: Source
    """Finished HIVM whose locations, written or implied, are the lines that errors name."""
    target: str
    stages: dict[str, str]
    """The text of each stage, without locations."""
    remarks: tuple[Diagnostic, ...] = ()
    budgets: tuple[Budget, ...] = ()
    recipe: Recipe | None = None
    """Kept if the flags assume that arguments do not overlap, for a launch in which they do."""


@dataclass(frozen=True)
class GraphContents:
    """All that a whole program is."""

    host: Source
    """A module with the host function, and the declarations of `constants`."""
    target: str
    tile: str
    kernels: dict[str, Contents]
    remarks: tuple[Diagnostic, ...]
    constants: dict[str, Array]
    weights: tuple[Array, ...] = ()
    """The values of the host function's last arguments."""
    interface: Interface = field(default_factory=Interface)


def is_saved(data: bytes) -> bool:
    return data.startswith(SAVED_SIGNATURE[:1]) and SAVED_SIGNATURE.startswith(
        data[: len(SAVED_SIGNATURE)]
    )


def encode(contents: Contents | GraphContents) -> bytes:
    if isinstance(contents, Contents):
        return _HEADER.pack(SAVED_SIGNATURE, _KERNEL_VERSION) + _compress(asdict(contents))
    arrays = [*contents.constants.values(), *contents.weights]
    blobs = [array.tobytes() for array in arrays]
    fields = asdict(replace(contents, constants={}, weights=()))
    fields["constants"] = list(contents.constants)
    fields["arrays"] = [
        (array.dtype.name, array.shape, zlib.crc32(blob))
        for array, blob in zip(arrays, blobs, strict=True)
    ]
    index = _compress(fields)
    parts = [
        _HEADER.pack(SAVED_SIGNATURE, _GRAPH_VERSION) + _LENGTH.pack(len(index)) + index,
        *blobs,
    ]
    return b"".join(piece for part in parts for piece in (part, _padding(len(part))))


def decode(data: bytes, file: str) -> Contents | GraphContents:
    try:
        signature, version = _HEADER.unpack_from(data)
        if signature != SAVED_SIGNATURE:
            raise CompileError(f"{file} is not a saved program")
        if version > _GRAPH_VERSION:
            raise CompileError(
                f"{file} was saved by a newer tilenpu: its format is version {version}, "
                f"and this one reads up to version {_GRAPH_VERSION}"
            )
        if version == _GRAPH_VERSION:
            return _graph(data)
        if version == _KERNEL_VERSION:
            return _kernel(_decompress(data[_HEADER.size :]))
        raise ValueError(version)
    except _DAMAGE:
        raise CompileError(f"the saved program {file} is truncated or damaged") from None


def _compress(fields: dict[str, Any]) -> bytes:
    return zlib.compress(json.dumps(fields).encode())


def _decompress(data: bytes) -> dict[str, Any]:
    stream = zlib.decompressobj()
    text = stream.decompress(data, limits.SOURCE_BYTES)
    if not stream.eof or stream.unused_data:
        raise ValueError("the length is wrong")
    return dict(json.loads(text))


def _padding(length: int) -> bytes:
    return bytes(-length % _ALIGNMENT)


def _kernel(fields: dict[str, Any]) -> Contents:
    return Contents(
        _source(fields["hivm"]),
        _text(fields["target"]),
        {stage: _text(text) for stage, text in fields["stages"].items()},
        tuple(map(_diagnostic, fields["remarks"])),
        tuple(map(_budget, fields.get("budgets", ()))),
        _optional(_recipe, fields.get("recipe")),
    )


def _graph(data: bytes) -> GraphContents:
    start = _HEADER.size + _LENGTH.size
    end = start + _LENGTH.unpack_from(data, _HEADER.size)[0]
    fields = _decompress(data[start:end])
    arrays = _arrays(fields["arrays"], data, end)
    names = list(map(_text, fields["constants"]))
    return GraphContents(
        _source(fields["host"]),
        _text(fields["target"]),
        _text(fields["tile"]),
        {name: _kernel(kernel) for name, kernel in fields["kernels"].items()},
        tuple(map(_diagnostic, fields["remarks"])),
        dict(zip(names, arrays[: len(names)], strict=True)),
        tuple(arrays[len(names) :]),
        _interface(fields["interface"]),
    )


def _arrays(index: list[Any], data: bytes, end: int) -> list[Array]:
    """Read-only views of the arrays that follow `data[:end]`, and end the data."""
    import numpy as np  # which compiling a kernel does without

    from tilenpu._ir.dtypes import dtype_named

    def skip_padding() -> int:
        if not data.startswith(padding := _padding(end), end):
            raise ValueError("the padding is not zero")
        return end + len(padding)

    arrays = []
    for name, shape, checksum in index:
        start, dtype = skip_padding(), dtype_named(name)
        if min(map(_integer, shape), default=0) < 0:
            raise ValueError("a size is negative")
        end = start + math.prod(shape) * dtype.itemsize
        blob = memoryview(data)[start:end]
        if zlib.crc32(blob) != checksum:
            raise ValueError("the checksum is wrong")
        arrays.append(np.frombuffer(blob, dtype).reshape(shape))
    if skip_padding() != len(data):
        raise ValueError("the length is wrong")
    return arrays


def _interface(fields: dict[str, Any]) -> Interface:
    names, inputs, outputs = (
        tuple(map(_text, fields[key])) for key in ("input_names", "input_dtypes", "output_dtypes")
    )
    return Interface(names, inputs, outputs, _optional(_source, fields["listing"]))


def _source(fields: dict[str, Any]) -> Source:
    return Source.decode(_text(fields["text"]).encode(), _text(fields["file"]))


def _recipe(fields: dict[str, Any]) -> Recipe:
    return Recipe(_source(fields["source"]), dict(fields["options"]))


def _budget(fields: dict[str, Any]) -> Budget:
    if not fields["buffers"]:
        raise ValueError("the budget is empty")
    return Budget(
        _text(fields["kernel"]),
        _text(fields["space"]),
        _optional(_integer, fields["capacity"]),
        tuple(map(_buffer, fields["buffers"])),
        _integer(fields.get("cache", 0)),
    )


def _buffer(fields: dict[str, Any]) -> Buffer:
    numbers = ("address", "size", "padding", "copies", "start", "end")
    return Buffer(
        **{key: _integer(fields[key]) for key in numbers},
        type=_text(fields["type"]),
        source=_optional(_line, fields["source"]),
        last_use=_optional(_line, fields["last_use"]),
    )


def _diagnostic(fields: dict[str, Any]) -> Diagnostic:
    if fields["severity"] not in get_args(Severity):
        raise ValueError("the severity is unknown")
    trace, notes = tuple(map(_line, fields["trace"])), tuple(map(_diagnostic, fields["notes"]))
    return Diagnostic(fields["severity"], _text(fields["message"]), trace, notes)


def _line(fields: dict[str, Any]) -> SourceLine:
    line, column = _integer(fields["line"]), _integer(fields["column"])
    return SourceLine(_text(fields["file"]), line, column, _text(fields["text"]))


def _optional(read: Callable[[Any], _T], value: Any) -> _T | None:
    return None if value is None else read(value)


def _text(value: Any) -> str:
    """JSON can also spell halves of surrogate pairs, which nothing prints."""
    return str.encode(value).decode()


def _integer(value: Any) -> int:
    if type(value) is not int or abs(value) >= 2**63:
        raise ValueError("a number is out of range")
    return value
