"""Lets the ranks of a node, which are threads, launch the same Triton kernel at once."""

import threading
from functools import cache, partial
from typing import Any
from weakref import WeakKeyDictionary

from triton.runtime.jit import JITFunction

from tilenpu._adapters.patches import patch
from tilenpu._simulator.node.actors import current_actor


class _OfThread(threading.local):
    """An attribute in which an autotuner keeps the arguments of the launch that is under way."""

    def __init__(self) -> None:
        self._values: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()

    def __get__(self, tuner: Any, owner: type) -> Any:
        return self if tuner is None else self._values.get(tuner)

    def __set__(self, tuner: Any, value: Any) -> None:
        self._values[tuner] = value


@cache
def share_kernels_between_ranks() -> None:
    stock, turn = JITFunction._do_compile, threading.RLock()

    def compile_once(
        kernel: Any, key: Any, types: Any, device: Any, *args: Any, **more: Any
    ) -> Any:
        compile = partial(stock, kernel, key, types, device, *args, **more)
        if current_actor() is None:
            return compile()
        with turn:
            if known := kernel.device_caches[device][0].get(key):
                return known
            if compiled := compile():
                compiled._init_handles()
            return compiled

    patch("triton.runtime.jit:JITFunction._do_compile", compile_once)
    for name in ("nargs", "restore_copies"):
        patch(f"triton.runtime.autotuner:Autotuner.{name}", _OfThread())
