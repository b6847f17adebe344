"""Runs each op that Inductor's code calls, and none on the host unannounced."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tilenpu._adapters.torch.settings import Settings
from tilenpu._simulator import current_origin, launches_so_far, set_origin
from tilenpu.ops._aten import KERNELS, OF_OTHER_LIBRARIES
from tilenpu.ops._chains import chaining

aten = torch.ops.aten

_WITHOUT_WORK = {
    *(aten.empty, aten.empty_like, aten.empty_strided, aten.empty_permuted, aten.new_empty),
    *(aten.new_empty_strided, aten.set_, aten.resize_, aten._unsafe_view, aten.lift_fresh),
    *(aten._local_scalar_dense, aten.is_nonzero, aten._assert_async, aten._assert_scalar),
    aten._linalg_check_errors,
}
"""They allocate, or read a number or a status."""
_SEEDS = ("prims.inductor_seeds.default", "prims.inductor_seed.default")
"""torch's generator gives the seeds of the device's random numbers."""


class ExternalCalls(TorchDispatchMode):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._settings = settings

    def __exit__(self, *exception: object) -> None:
        set_origin(None)
        super().__exit__(*exception)

    def __torch_dispatch__(
        self,
        op: Any,
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        if op.is_view or op.name() == "tilenpu::rotary":  # which may join a chain
            return op(*args, **(kwargs or {}))
        with chaining(False):
            return self._run(op, args, kwargs or {})

    def _run(self, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        origin = current_origin()
        if (
            op.overloadpacket in _WITHOUT_WORK
            or op.name() == "_c10d_functional::wait_tensor"  # for a collective that has ended
            or op.namespace in ("tilenpu", "inductor", "profiler")
            or (origin is not None and origin.op in _SEEDS)
        ):
            return op(*args, **kwargs)
        kernel = KERNELS.get(op) or OF_OTHER_LIBRARIES.get(op.name())
        if kernel and (result := kernel(*args, **kwargs)) is not NotImplemented:
            return result
        from tilenpu._adapters.torch import lone_ops
        from tilenpu._adapters.torch.inductor import staged

        if op.namespace in ("aten", "prims"):
            if (result := staged.run(op, args, kwargs)) is not NotImplemented:
                return result
            return lone_ops.run(op, args, kwargs, self._settings)
        before = launches_so_far()
        result = op(*args, **kwargs)
        if launches_so_far() == before:
            lone_ops.refuse_or_warn(op, "it launches no kernel", self._settings)
        return result
