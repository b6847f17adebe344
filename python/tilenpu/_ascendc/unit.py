"""One file of Ascend C, from its path to code that is loaded."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from tilenpu import _native
from tilenpu._ascendc import compiler
from tilenpu._ascendc.kernels import SERVES_MATMUL, Kernel, kernels_in
from tilenpu._ascendc.rewriting import plain_cpp
from tilenpu._ascendc.sites import Sites
from tilenpu._ascendc.tokens import Tokens
from tilenpu._hivm.launch_comment import LOCK_NOTE, signature_in
from tilenpu._support.errors import CompileError, UnsupportedError
from tilenpu._support.files import read_whole
from tilenpu._targets import DEFAULT_TARGET, Target, TargetLike, environment_target

_CHIP = ("-D__NPU_ARCH__=2201", "-D__CCE_AICORE__=220", "-D__DAV_C220__")
_VECTOR = ("-D__DAV_C220_VEC__", "-D__DAV_VEC__")
_CUBE = ("-D__DAV_C220_CUBE__", "-D__DAV_CUBE__")


@dataclass(frozen=True)
class Options:
    kernel: str | None = None
    """Which to launch, if the file has several; for a template, with its arguments."""
    defines: Mapping[str, object] = field(default_factory=dict)
    include_dirs: Sequence[str | os.PathLike[str]] = ()
    auto_sync: bool | None = None
    """Whether to add the flags that the vendor's compiler would; by default, unless emitted."""
    cache: bool = True

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Options:
        kinds: dict[str, Any] = {"kernel": str, "defines": Mapping, "include_dirs": list | tuple}
        kinds |= {"auto_sync": bool, "cache": bool}
        for name, value in given.items():
            if name not in kinds:
                known = ", ".join(each.name for each in fields(cls))
                raise CompileError(f"unknown option '{name}'; Ascend C takes {known}")
            if value is not None and not isinstance(value, kinds[name]):
                raise CompileError(f"option '{name}' cannot be {value!r}")
        return cls(**{name: value for name, value in given.items() if value is not None})


@dataclass(frozen=True)
class Loaded:
    """The first library is for vector cores, and the last for cube cores."""

    code: _native.Code
    libraries: int
    sites: Sites
    folder: tempfile.TemporaryDirectory[str]
    """Keeps the files, in which `sites` looks up lines."""


class Unit:
    def __init__(
        self, path: str | os.PathLike[str], chip: TargetLike | None, options: Options
    ) -> None:
        target = Target.of(chip) if chip else environment_target() or DEFAULT_TARGET
        if target.family != Target.of("Ascend910B").family:
            raise UnsupportedError(f"Ascend C is simulated for the 910B, not for {target.name}")
        self.path, self.target, self.options = Path(path).absolute(), target, options
        self.text = read_whole(path).decode("utf-8-sig", "replace")
        self.signature = signature_in(self.text, str(self.path))
        """Of the program that it was emitted from, if it was."""
        self.adds_sync = self.signature is None if options.auto_sync is None else options.auto_sync
        text = self._preprocess(_VECTOR)
        tokens = Tokens(text)
        self.kernels: dict[str, Kernel] = kernels_in(tokens)
        self.serves_matmul = any(token.text == SERVES_MATMUL for token in tokens.all)
        self.draws_tickets = LOCK_NOTE in self.text
        self.has_main = tokens.find(("main",), 0) < len(tokens)
        self._variants = [(text, tokens)]
        uses_cube = any(kernel.cores.cube for kernel in self.kernels.values())
        if (uses_cube or "__DAV_" in self.text) and (for_cube := self._preprocess(_CUBE)) != text:
            self._variants.append((for_cube, Tokens(for_cube)))

    @property
    def differs_between_cores(self) -> bool:
        return len(self._variants) > 1

    def load(self, trailer: str) -> Loaded:
        """Builds it with this C++ after it, which is not preprocessed."""
        folder = tempfile.TemporaryDirectory(prefix="tilenpu-")
        paths = [Path(folder.name, f"{index}.so") for index in range(len(self._variants))]
        for path, (text, tokens) in zip(paths, self._variants, strict=True):
            compiler.build(
                f'{plain_cpp(text, tokens)}\n# 1 "<tilenpu>"\n{trailer}\n', path, self.options.cache
            )
        code = _native.Code(list(map(str, paths)))
        files = {file for _, tokens in self._variants for file in tokens.files}
        return Loaded(code, len(paths), Sites(code, paths, files), folder)

    def _preprocess(self, core: Sequence[str]) -> str:
        defines = [f"-D{name}={_spelled(value)}" for name, value in self.options.defines.items()]
        folders = [f"-I{Path(folder).absolute()}" for folder in self.options.include_dirs]
        return compiler.preprocess(self.path, [*_CHIP, *core, *defines, *folders])


def _spelled(value: object) -> object:
    return int(value) if isinstance(value, bool) else value
