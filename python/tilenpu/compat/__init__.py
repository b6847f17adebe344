"""Runs code that was written for a real device, unedited. Nothing here acts until `enable`."""

import os
import threading

from tilenpu.compat import _eager

__all__ = ["enable"]

_MODES = ("npu", "cuda")
_lock = threading.Lock()
_enabled: str | None = None


def enable(mode: str, *, eager_on_device: bool | None = None) -> None:
    """Makes torch and Triton look, for the rest of the process, as they do on that device.

    `mode` is "npu" (torch_npu and Triton-Ascend) or "cuda". Call it before the code is imported.
    `eager_on_device` runs torch's own ops on the simulator too. TILENPU_EAGER_ON_DEVICE=1 is its
    default, and a later call may change it.
    """
    global _enabled
    if mode not in _MODES:
        raise ValueError(f"unknown compatibility mode {mode!r}; the modes are 'npu' and 'cuda'")
    with _lock:
        if _enabled not in (None, mode):
            raise RuntimeError(f"cannot enable '{mode}': the '{_enabled}' mode is already enabled")
        if eager_on_device is not None:
            _eager.on_device = eager_on_device
        elif _enabled is None:
            _eager.on_device = os.environ.get(_eager.ENVIRONMENT) == "1"
        if _enabled == mode:
            return
        from tilenpu._adapters.patches import check_versions

        check_versions()
        if mode == "npu":
            from tilenpu.compat._npu import install
        else:
            from tilenpu.compat._cuda import install
        install()
        from tilenpu.compat import _autocast, _compilation

        _autocast.install()
        _compilation.install()
        _enabled = mode
