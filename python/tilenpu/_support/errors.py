"""The exceptions that reach the user. Their type says whose fault it is."""

from __future__ import annotations

from typing import Any, Literal, Self, TypeAlias

from tilenpu._support.diagnostics import Diagnostic, Trace, Where, trace_of

FaultKind: TypeAlias = Literal[
    "out-of-bounds",
    "deadlock",
    "assertion",
    "race",
    "uninitialized",
    "misaligned",
    "flag-misuse",
    "nan",
    "infinity",
]


class Error(Exception):
    """A message about the user's program, with the source line that it concerns."""

    def __init__(self, message: str, trace: Trace = (), notes: tuple[Diagnostic, ...] = ()) -> None:
        super().__init__(message)
        self.message = message
        self.trace = trace
        self.notes = notes

    @property
    def file(self) -> str | None:
        return self.trace[0].file if self.trace else None

    @property
    def line(self) -> int | None:
        return self.trace[0].line if self.trace else None

    @property
    def column(self) -> int | None:
        return self.trace[0].column if self.trace else None

    @property
    def diagnostic(self) -> Diagnostic:
        return Diagnostic("error", self.message, self.trace, self.notes)

    def __str__(self) -> str:
        return str(self.diagnostic).removeprefix("error: ")

    def __reduce__(self) -> tuple[Any, ...]:
        # The default calls the class with `args`, which do not match a subclass's parameters.
        return Exception.__new__, (type(self), *self.args), self.__dict__


class CompileError(Error):
    """The program, or the way it was asked to be compiled, is wrong."""

    @classmethod
    def at(cls, where: Where, message: str, *notes: Diagnostic) -> Self:
        """The error located at an op, a value or an MLIR location."""
        return cls(message, trace_of(where), notes)


class UnsupportedError(CompileError):
    """The program is valid, but uses something that tilenpu does not implement."""


class InternalError(CompileError):
    """A pass is at fault, ours or a plugin's: it raised an exception, or left invalid IR."""


class ArgumentError(Error, TypeError, ValueError):
    """The grid or the arguments of a launch do not suit the kernel, whose line it shows."""


class DeviceError(Error):
    """A kernel did something that the chip does not allow.

    `kind` says what. `core` (such as "AIV 3") and `block` say who, when a single core did it.
    """

    kernel: str | None = None
    rank: int | None = None
    """Of that core, in a node."""

    def __init__(
        self,
        kind: FaultKind,
        message: str,
        trace: Trace = (),
        notes: tuple[Diagnostic, ...] = (),
        *,
        core: str | None = None,
        block: int | None = None,
    ) -> None:
        super().__init__(message, trace, notes)
        self.kind = kind
        self.core = core
        self.block = block

    @property
    def diagnostic(self) -> Diagnostic:
        culprit = [] if self.rank is None else [f"rank {self.rank}"]
        if self.core:
            culprit.append(self.core)
        if self.block is not None:
            culprit.append(f"block {self.block}")
        heading = f"{self.kind} on {', '.join(culprit)}" if culprit else self.kind
        return Diagnostic("error", f"{heading}: {self.message}", self.trace, self.notes)
