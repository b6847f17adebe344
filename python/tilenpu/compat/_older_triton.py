"""What Triton once allowed, and code in use still does."""

from typing import Any

import triton
from triton.runtime.autotuner import Autotuner

from tilenpu._adapters.patches import patch
from tilenpu._adapters.triton.autotuning import sparing

HAS_BLOCK_POINTERS = tuple(map(int, triton.__version__.split(".")[:2])) < (3, 9)


def install() -> None:
    stock = Autotuner.__init__

    def start(
        self: Any, fn: Any, arg_names: Any, configs: Any, key: Any, *more: Any, **named: Any
    ) -> None:
        """A name in `key` that is no argument is ignored."""
        stock(
            self,
            fn,
            arg_names,
            configs,
            [name for name in key if name in arg_names],
            *more,
            **named,
        )
        self.keys = key
        if self._do_bench is not None:  # the driver's own is sparing already
            self._do_bench = sparing(self._do_bench)

    patch("triton.runtime.autotuner:Autotuner.__init__", start)
