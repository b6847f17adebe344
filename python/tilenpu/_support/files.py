"""Reads and writes the user's files."""

import io
import os
import shutil
import tempfile
from pathlib import Path
from typing import BinaryIO

from tilenpu._support import limits
from tilenpu._support.errors import CompileError

SAVED_SIGNATURE = b"\x89TILENPU"  # not valid UTF-8, so that no MLIR text starts with it
_CHUNK_BYTES = 2**20


def read_whole(path: str | os.PathLike[str]) -> bytes:
    with open(path, "rb") as file:
        return read_stream(file, os.fspath(path))


def read_stream(file: BinaryIO, name: str) -> bytes:
    """All that is left of a program's file or pipe, unless that is beyond the limit."""
    size = os.fstat(file.fileno()).st_size if isinstance(file, io.BufferedReader) else 0
    data = io.BytesIO()
    chunk = file.read(_CHUNK_BYTES)
    is_saved = chunk.startswith(SAVED_SIGNATURE)
    limit = limits.SAVED_PROGRAM_BYTES if is_saved else limits.SOURCE_BYTES
    while chunk:
        data.write(chunk)
        if max(size, data.tell()) > limit:
            raise CompileError(f"{name} is larger than the limit of {limits.in_gib(limit)}")
        chunk = file.read(_CHUNK_BYTES)
    return data.getvalue()


def write_whole(path: str | os.PathLike[str], data: bytes) -> None:
    """Replaces the file only once all of `data` is on the disk, so a failure loses nothing."""
    if os.path.exists(path) and not os.path.isfile(path):  # such as /dev/null, or a pipe
        Path(path).write_bytes(data)
        return
    target = Path(os.path.realpath(path))
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".tilenpu-") as folder:
            draft = Path(folder, target.name)
            with draft.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
