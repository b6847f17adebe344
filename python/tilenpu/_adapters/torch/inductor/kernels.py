"""Loads and launches the kernels that Inductor writes.

Its code knows this module as `async_compile`, and a kernel's source as `triton_heuristics`.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import triton as triton_package
from torch._inductor.codecache import PyCodeCache
from torch._inductor.runtime.triton_heuristics import GridExpr
from triton.compiler import ASTSource

from tilenpu._adapters.torch.inductor import helpers
from tilenpu._adapters.torch.inductor.choices import blocks_for
from tilenpu._runtime.program import Program
from tilenpu._simulator import Origin, current_target, set_origin
from tilenpu.ops._launch import current_options

_DECORATOR = re.compile(r"^(?=@triton_heuristics\.)", re.MULTILINE)
_HELPER = re.compile(r"\btriton_helpers\.(maximum|minimum|max2|min2)\b")
_FIXED_LENGTH = re.compile(r"^    ([xyz]|r\d_)numel = (\d+)$", re.MULTILINE)


def triton(name: str, source: str, device_str: str) -> _Kernel:
    source = source.replace("triton_helpers.set_driver_to_cpu()", "")
    source = _DECORATOR.sub(f"import {__name__} as triton_heuristics\n", source, count=1)
    source = f"import {helpers.__name__} as our_helpers\n" + _HELPER.sub(r"our_helpers.\1", source)
    source = _without_idle_masks(source)
    kernel: _Kernel = getattr(PyCodeCache.load(source), name)
    return kernel


def _without_idle_masks(source: str) -> str:
    """An axis of fixed length needs none if the block, which is chosen later, divides it."""
    for axis, length in _FIXED_LENGTH.findall(source):
        if (block := f"{axis.upper()}BLOCK") in source:
            test = f"{axis}index < {axis}numel"
            always = f"tl.full({axis}index.shape, True, tl.int1)"
            choice = f"{test} if {length} % {block} else {always}"
            source = source.replace(f"{axis}mask = {test}", f"{axis}mask = {choice}")
    return source


def enter(*origin: Any) -> None:
    set_origin(Origin(*origin))


class _Kernel:
    def __init__(
        self,
        function: Any,
        *,
        triton_meta: Mapping[str, Any],
        inductor_meta: Mapping[str, Any],
        size_hints: Mapping[str, int] | None = None,
        configs: list[dict[str, Any]] | None = None,
        **hints: Any,
    ) -> None:
        """A user's kernel has `configs`, of which it takes the first."""
        self._function, self._meta, self._hints = function, inductor_meta, hints
        self._sizes, self._config = size_hints, configs[0] if configs else {}
        self._constants = dict(triton_meta["constants"])
        self._signature = {
            name: triton_meta["signature"].get(name, "constexpr") for name in function.arg_names
        }
        self._launchers: dict[object, Callable[..., None]] = {}

    def run(self, *args: Any, stream: object) -> None:
        key = current_target().spelling, repr(current_options())
        if key not in self._launchers:
            self._launchers[key] = self._compile()
        self._launchers[key](*args)

    def _compile(self) -> Callable[..., None]:
        config, given = self._config, current_options()
        # Inductor's own assertions are what checks indices.
        options = {"debug": True, "sanitize_overflow": False}
        if self._sizes is not None:
            tiles = self._meta.get("num_load", 1) + self._meta.get("num_reduction", 0)
            config = blocks_for(self._sizes, list(self._signature), tiles, self._hints)
            options["keep_tiles"] = True
        declared = self._meta.get("declared_constexpr_names", ())
        passed = [name for name in self._signature if name not in config and name not in declared]
        constants = self._constants | {k: v for k, v in config.items() if k in self._signature}
        signature = self._signature | dict.fromkeys(constants, "constexpr")
        source = ASTSource(self._function, signature, constants)
        compiled = triton_package.compile(source, options={**options, **given})
        program = Program.from_bytes(compiled.kernel, compiled.name)
        grid = GridExpr.from_meta(dict(self._meta), config)
        names = [*passed, *self._meta.get("extra_launcher_args", ())]
        arguments = [name for name in passed if name not in constants]
        code = [
            f"def launch({', '.join(names)}):",
            *grid.prefix,
            f"if all(grid := ({grid.x_grid}, {grid.y_grid}, {grid.z_grid})): "
            f"tilenpu_program.launch(grid, {', '.join(arguments)})",
        ]
        scope: dict[str, Any] = {"tilenpu_program": program}
        exec("\n    ".join(code), scope)
        launcher: Callable[..., None] = scope["launch"]
        return launcher


def _decorator(**keywords: Any) -> Callable[[Any], _Kernel]:
    return partial(_Kernel, **keywords)


pointwise = reduction = persistent_reduction = split_scan = user_autotune = _decorator
