"""MLIR's bytecode, which is read by turning it into text.

The format has no checksum and no version of our dialects, so both go into the name of the producer.
"""

from __future__ import annotations

import io
import re
import zlib
from typing import TYPE_CHECKING

from tilenpu._support.diagnostics import SourceLine, printable
from tilenpu._support.errors import CompileError, Error

if TYPE_CHECKING:
    from tilenpu_dialects.mlir import ir

MAGIC = b"ML\xefR"
_FORMAT_VERSION = 6
_DIALECTS_VERSION = 1
_HEADER = re.compile(re.escape(MAGIC) + rb"(.)([^\0]{0,256})\0", re.DOTALL)
_STAMP = re.compile(rb"tilenpu-dialects-v(\d{1,9}) crc32=([0-9a-f]{8})")
_STAMP_BYTES = 64  # so that the sections after it stay aligned
_LEAST_SECONDS, _BYTES_A_SECOND = 30, 10**5


def to_bytecode(module: ir.Operation) -> bytes:
    module.write_bytecode(stream := io.BytesIO(), _FORMAT_VERSION)
    header = _HEADER.match(data := stream.getvalue())
    assert header is not None
    body = data[header.end() :]
    stamp = f" tilenpu-dialects-v{_DIALECTS_VERSION} crc32={zlib.crc32(body):08x}"
    return data[: header.end(2)] + stamp.ljust(_STAMP_BYTES).encode() + b"\0" + body


def text_of_bytecode(data: bytes, file: str) -> str:
    """With its locations. MLIR's reader can crash on damaged input, so a subprocess runs it."""
    from tilenpu._driver.child import in_child

    try:
        origin = _check_header(data)
        try:
            return in_child(lambda _: _read(data), _LEAST_SECONDS + len(data) / _BYTES_A_SECOND)
        except Error as error:
            reason = printable(error.message)
            raise CompileError(f"{origin} is damaged, or cannot be read here: {reason}") from None
    except CompileError as error:
        raise CompileError(error.message, (SourceLine(file, 1, 1),)) from None


def _check_header(data: bytes) -> str:
    """Returns what to call the file."""
    if (header := _HEADER.match(data)) is None:
        raise CompileError("the bytecode is truncated or damaged: it has no header")
    producer = printable(header[2].decode(errors="replace").partition(" ")[0])
    version, stamp = header[1][0] >> 1, _STAMP.search(header[2])  # the low bit is a length
    origin = f"the bytecode of version {version}, from '{producer}',"
    if version > _FORMAT_VERSION:
        raise CompileError(f"{origin} is too new: tilenpu reads up to version {_FORMAT_VERSION}")
    if stamp and int(stamp[1]) != _DIALECTS_VERSION:
        raise CompileError(
            f"the bytecode has version {int(stamp[1])} of tilenpu's dialects, and this release "
            f"reads version {_DIALECTS_VERSION}; print it as text with the release that wrote it"
        )
    if stamp and int(stamp[2], 16) != zlib.crc32(data[header.end() :]):
        raise CompileError("the bytecode is truncated or damaged: its checksum is wrong")
    return origin


def _read(data: bytes) -> str:
    import tilenpu_dialects
    from tilenpu._driver import plugins
    from tilenpu_dialects import syntax
    from tilenpu_dialects.mlir import ir

    with tilenpu_dialects.context():
        plugins.load_installed()
        tilenpu_dialects.load_named_in(" ".join(f"{name}." for name in tilenpu_dialects.DIALECTS))
        try:
            return syntax.print_op(ir.Module.parse(data).operation, locations=True)
        except ir.MLIRError as error:
            reasons = [each.message for each in error.error_diagnostics]
            raise CompileError(reasons[0] if reasons else error.message) from None
