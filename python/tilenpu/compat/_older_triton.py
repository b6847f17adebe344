"""What Triton once allowed, and code in use still does."""

from typing import Any

import triton
import triton.language as tl
from triton.runtime.autotuner import Autotuner

from tilenpu._adapters.patches import patch
from tilenpu._adapters.triton.autotuning import sparing
from tilenpu.compat._tiles import builtin

HAS_BLOCK_POINTERS = tuple(map(int, triton.__version__.split(".")[:2])) < (3, 9)


def install() -> None:
    _loosen_autotuner()
    _allow_spare_colons()


def _allow_spare_colons() -> None:
    stock = tl.tensor.__getitem__

    @builtin
    def index(tile: tl.tensor, slices: Any, _semantic: Any = None) -> tl.tensor:
        """As in `scalar[:, None]`, whose `:` has no axis."""
        items = list(slices) if isinstance(slices, tl.tuple | tuple | list) else [slices]
        if not tile.shape:
            slices = [item for item in items if not isinstance(item, slice | tl.slice)]
        return stock(tile, slices, _semantic=_semantic)

    patch("triton.language:tensor.__getitem__", index)


def _loosen_autotuner() -> None:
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
