"""The compiler's options: keywords of `tilenpu.compile` and of a Triton launch."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self, TypeAlias

from tilenpu._driver import plugins
from tilenpu._driver.edits import KINDS, Edit, read_edits, variable_of
from tilenpu._support.errors import CompileError
from tilenpu._targets import DEFAULT_WARPS, Target

COMPILE_MODES = ("simd", "simt_only", "unstructured_in_simt")

Edits: TypeAlias = tuple[tuple[str, str], ...]
"""Passes of the standard pipeline, each with the text of other passes."""

_requested: set[Edit] = set()
"""The edits that this process has been asked for."""


@dataclass(frozen=True)
class Options:
    """Names are Triton-Ascend's wherever it has the option."""

    multibuffer: bool = True
    """Give tiles two buffers, so that copies overlap computation."""
    split_tiles: bool = True
    """Split tiles that do not fit the chip's buffers. Otherwise they are an error."""
    num_warps: int = DEFAULT_WARPS
    """The most threads of a SIMT function, in warps. SIMD code has no threads."""
    compile_mode: str | None = None
    """Whether vector work runs as SIMD or as SIMT code. The default depends on the chip."""
    inject_barrier_all: bool = False
    """Synchronise with a barrier after every op, to rule out a missing flag when debugging."""
    arguments_alias: bool = False
    """Order accesses through different arguments too, as a launch on overlapping arrays needs."""
    insert_before: Edits = ()
    """Passes to run before those of the standard pipeline: `{"hivm-plan-memory": "my-pass"}`."""
    insert_after: Edits = ()
    """The same, after them."""
    replace_pass: Edits = ()
    """The same, in their place. `""` leaves a pass out."""
    keep_tiles: bool = False
    """Do not merge programs, and leave tiles and loops as written unless they do not fit."""

    @classmethod
    def parse(cls, keywords: Mapping[str, Any]) -> Self:
        """The options that a user gave. None stands for the default."""
        types: dict[str, Any] = {field.name: type(field.default) for field in fields(cls)}
        types["compile_mode"] = str
        values: dict[str, Any] = {"compile_mode": os.environ.get("TILENPU_COMPILE_MODE") or None}
        values["keep_tiles"] = os.environ.get("TILENPU_KEEP_TILES") == "1"
        plugins.load_from_environment()
        for kind in KINDS:
            given = keywords.get(kind)
            given = os.environ.get(variable_of(kind)) if given is None else given
            if edits := read_edits(kind, given) if given else ():
                values[kind] = edits
                plugins.load_installed()  # now, as the caches' keys must cover them
        for name, value in keywords.items():
            if name not in types:
                raise CompileError(f"unknown option '{name}'; the options are {', '.join(types)}")
            if value is None or name in KINDS:
                continue
            wanted = types[name]
            if not (value in (0, 1) if wanted is bool else isinstance(value, wanted)):
                raise CompileError(f"option '{name}' must be {wanted.__name__}, not {value!r}")
            values[name] = wanted(value)
        return cls(**values)

    @classmethod
    def restore(cls, stored: Mapping[str, Any]) -> Self:
        """The options in a saved program, which has no say in what passes this process runs."""
        edits = {kind: read_edits(kind, stored.get(kind, ())) for kind in KINDS}
        if any(Edit(kind, *pair) not in _requested for kind in KINDS for pair in edits[kind]):
            raise CompileError(
                "the program was saved with inserted passes, for arrays that do not overlap; "
                "compile it with arguments_alias=True"
            )
        return cls.parse({**stored, **edits})

    @property
    def edits(self) -> list[Edit]:
        return [Edit(kind, *pair) for kind in KINDS for pair in getattr(self, kind)]

    def with_edits(self, edits: Iterable[Edit]) -> Self:
        by_kind: dict[str, Any] = dict.fromkeys(KINDS, ())
        for kind, anchor, passes in edits:
            by_kind[kind] += ((anchor, passes),)
        return replace(self, **by_kind)

    def mode_on(self, target: Target) -> str:
        """The compile mode for this chip. Raises CompileError if it cannot run these options."""
        mode = self.compile_mode or ("unstructured_in_simt" if target.simt else "simd")
        if mode != "simd":
            target.require_warps(self.num_warps, mode)
        return mode

    def __post_init__(self) -> None:
        _requested.update(self.edits)
        if self.compile_mode not in (None, *COMPILE_MODES):
            modes = ", ".join(COMPILE_MODES)
            raise CompileError(f"unknown compile_mode '{self.compile_mode}'; the modes are {modes}")
        if self.num_warps < 1:
            raise CompileError(f"option 'num_warps' must be positive, not {self.num_warps}")
