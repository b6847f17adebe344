"""The compiler's options: keywords of `tilenpu.compile` and of a Triton launch."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from tilenpu._errors import CompileError
from tilenpu._targets import Target

COMPILE_MODES = ("simd", "simt_only", "unstructured_in_simt")


@dataclass(frozen=True)
class Options:
    """Names are Triton-Ascend's wherever it has the option."""

    multibuffer: bool = True
    """Give tiles two buffers, so that copies overlap computation."""
    split_tiles: bool = True
    """Split tiles that do not fit the chip's buffers. Otherwise they are an error."""
    num_warps: int = 32
    """The most threads of a SIMT function, in warps. SIMD code has no threads."""
    compile_mode: str | None = None
    """Whether vector work runs as SIMD or as SIMT code. The default depends on the chip."""
    inject_barrier_all: bool = False
    """Synchronise with a barrier after every op, to rule out a missing flag when debugging."""
    arguments_alias: bool = False
    """Order accesses through different arguments too, as a launch on overlapping arrays needs."""

    @classmethod
    def parse(cls, keywords: Mapping[str, Any]) -> Self:
        """The options that a user gave. None stands for the default."""
        types: dict[str, Any] = {field.name: type(field.default) for field in fields(cls)}
        types["compile_mode"] = str
        values: dict[str, Any] = {"compile_mode": os.environ.get("TILENPU_COMPILE_MODE") or None}
        for name, value in keywords.items():
            if name not in types:
                raise CompileError(f"unknown option '{name}'; the options are {', '.join(types)}")
            if value is None:
                continue
            wanted = types[name]
            if not (value in (0, 1) if wanted is bool else isinstance(value, wanted)):
                raise CompileError(f"option '{name}' must be {wanted.__name__}, not {value!r}")
            values[name] = wanted(value)
        return cls(**values)

    def mode_on(self, target: Target) -> str:
        """The compile mode for this chip. Raises CompileError if it cannot run these options."""
        mode = self.compile_mode or ("unstructured_in_simt" if target.simt else "simd")
        if mode == "simd":
            return mode
        if target.simt is None:
            raise CompileError(
                f"compile_mode '{mode}' needs SIMT, which {target.name} does not have"
            )
        if self.num_warps > (most := target.simt.max_warps):
            raise CompileError(f"num_warps is {self.num_warps}, but {target.name} has {most} warps")
        return mode

    def __post_init__(self) -> None:
        if self.compile_mode not in (None, *COMPILE_MODES):
            modes = ", ".join(COMPILE_MODES)
            raise CompileError(f"unknown compile_mode '{self.compile_mode}'; the modes are {modes}")
        if self.num_warps < 1:
            raise CompileError(f"option 'num_warps' must be positive, not {self.num_warps}")
