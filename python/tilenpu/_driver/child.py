"""Runs a function in a copy of this process, which may then crash, hang or overwrite arrays."""

from __future__ import annotations

import faulthandler
import multiprocessing
import os
import re
import signal
import tempfile
import time
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import IO, Any, TypeVar

import tilenpu_dialects
from tilenpu._driver.plugins import is_users
from tilenpu._support.diagnostics import SourceLine
from tilenpu._support.errors import Error
from tilenpu._support.python_errors import python_error

_T = TypeVar("_T")
_FRAME = re.compile(r'^  File "(.*)", line (\d+) in ', re.MULTILINE)  # as faulthandler prints one


class Died(Error):
    """The process crashed, or was stopped as it did not finish."""


def in_child(
    work: Callable[[Callable[[Any], None]], _T],
    timeout: float | None,
    listen: Callable[[Any], None] = lambda _: None,
    *,
    shows_output: bool = False,
    advice: str = "",
) -> _T:
    """Returns or raises what `work` does. What it passes to its argument reaches `listen` at once.

    A fork needs no pickled input, and knows passes that a script defined itself.
    `advice` ends the message of a timeout.
    """
    forking = multiprocessing.get_context("fork")
    reader, writer = forking.Pipe(duplex=False)
    with reader, tempfile.TemporaryFile() as log:
        child = forking.Process(target=_main, args=(work, writer, log, shows_output))
        # In the context, no other thread is halfway through MLIR, which Python warns of.
        with writer, tilenpu_dialects.context(), warnings.catch_warnings(action="ignore"):
            child.start()
        try:
            result: _T = _wait(reader, timeout, listen, advice)
        except EOFError:
            child.join()
            raise _crash(child.exitcode or 0, log) from None
        finally:
            child.kill()
            child.join()
    return result


def _wait(
    reader: Connection, timeout: float | None, listen: Callable[[Any], None], advice: str
) -> Any:
    deadline = timeout and time.monotonic() + timeout
    while reader.poll(deadline and max(deadline - time.monotonic(), 0)):
        kind, value = reader.recv()
        if kind == "raise":
            raise value
        if kind == "return":
            return value
        listen(value)
    raise Died(f"the process hangs, and was stopped after {timeout:.3g} s{advice}")


def _crash(status: int, log: IO[bytes]) -> Died:
    cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    log.seek(0)
    frames = _FRAME.findall(log.read().decode(errors="replace"))
    ours = next((i for i, (file, _) in enumerate(frames) if file == __file__), len(frames))
    trace = (SourceLine.read(file, int(line), 1) for file, line in frames[:ours] if is_users(file))
    return Died(f"the process crashes: {cause}", tuple(trace))


def _main(
    work: Callable[[Callable[[Any], None]], Any],
    writer: Connection,
    log: IO[bytes],
    shows_output: bool,
) -> None:
    for stream in () if shows_output else (1, 2):
        os.dup2(log.fileno(), stream)
    faulthandler.enable(log, all_threads=False)
    try:
        writer.send(("return", work(lambda value: writer.send(("tell", value)))))
    except Error as error:
        writer.send(("raise", error))
    except Exception as error:
        writer.send(("raise", python_error(error)))
