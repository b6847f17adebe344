"""Compiles once for launches that differ only in what changes no code, as autotuning makes them."""

from __future__ import annotations

import threading
from typing import Any

from triton import knobs

from tilenpu._compile.options import Options
from tilenpu._driver import cache
from tilenpu._runtime.interception import Interceptor
from tilenpu._runtime.program import Program, compile
from tilenpu._targets import Target

_MOST_KEPT = 32
_recent: dict[str, Program] = {}
_lock = threading.Lock()


def has_threads(program: Program) -> bool:
    """Whether `num_warps` may have had an effect on it."""
    return "simt" in program.ir("hivm")


def compile_once(text: str, chip: str, options: dict[str, Any]) -> Program:
    """Triton caches the result, but by all of its options."""
    if knobs.compilation.always_compile or Interceptor.active:
        return compile(text, chip, cache=False, **options)
    Options(**options).mode_on(Target.of(chip))  # refuses too many warps, used or not
    exact, threadless = (
        cache.key_for(text, chip, options | change, knobs.cache.dir)
        for change in ({}, {"num_warps": None})
    )
    if program := _recent.get(exact) or _recent.get(threadless):
        return program
    program = compile(text, chip, cache=False, **options)
    with _lock:
        _recent[exact if has_threads(program) else threadless] = program
        if len(_recent) > _MOST_KEPT:
            del _recent[next(iter(_recent))]
    return program
