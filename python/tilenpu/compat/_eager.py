"""Where the ops run that no `torch.compile` captured: on the CPU, or if asked on the simulator.

The profiler imports this module, so it imports torch only when an op comes.
"""

import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

ENVIRONMENT = "TILENPU_EAGER_ON_DEVICE"

on_device = False
ran_on_cpu: Counter[str] = Counter()
"""By the op's name. Allocations, views and copies to or from the host do not count."""

_COPIES = ("copy_", "_to_copy")
_WITHOUT_WORK = {"empty", "empty_strided", "resize_", "_local_scalar_dense", "is_set_to"}


def is_work(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """For the arguments as they came, with their devices."""
    import torch

    if torch.compiler.is_compiling():  # the compiler's own, on its examples
        return False
    if name in _COPIES:
        ends = [each.device for each in args[:2] if hasattr(each, "device")]
        return all(end.type != "cpu" for end in (*ends, kwargs.get("device") or ends[0]))
    return name.partition(".")[0] not in _WITHOUT_WORK


def run(op: Any, on_cpu: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """For arguments that are views on the host."""
    if on_device:
        from tilenpu._adapters.torch import eager

        if (result := eager.run(op, args, kwargs)) is not NotImplemented:
            return result
    result = on_cpu(*args, **kwargs)  # first, as wrong arguments deserve torch's own error
    if on_device and str(op) not in ran_on_cpu:
        message = f"'{op}' runs on the host, since it cannot be compiled"
        warnings.warn(message, RuntimeWarning, stacklevel=1)
    ran_on_cpu[str(op)] += 1
    return result


def summary() -> str:
    """A sentence for a profile, if there is something to say."""
    if not ran_on_cpu:
        return ""
    commonest = ", ".join(f"{count:,} {name}" for name, count in ran_on_cpu.most_common(3))
    advice = "" if on_device else " --eager-on-device runs them on the simulator."
    count = ran_on_cpu.total()
    ran = f"{count:,} eager op{'s' * (count > 1)} ran on the CPU"
    return f"{ran}, outside the estimate (commonest: {commonest}).{advice}"
