"""What measures a config for Triton's autotuner. Configs that give the same code run once."""

from __future__ import annotations

import inspect
import math
import os
import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from tilenpu._adapters.triton.launcher import is_trial, launches_diverted
from tilenpu._support.errors import Error

Benchmark = Callable[..., Any]
"""Given a launch and `quantiles`, the milliseconds of each."""

configs_measured = 0

# Options of a config that reach neither the frontend nor the compiler.
_IDLE_OPTIONS = frozenset(("num_stages", "num_ctas", "maxnreg"))


def takes_first_config() -> bool:
    choice = os.environ.get("TILENPU_AUTOTUNE") or "all"
    if choice not in ("all", "first"):
        raise Error(f"TILENPU_AUTOTUNE must be 'all' or 'first', not {choice!r}")
    return choice == "first"


class _Round(dict[str, Any]):
    """The autotuner's arguments, which it keeps for one choice, and the times found for that."""

    def __init__(self, arguments: dict[str, Any]) -> None:
        super().__init__(arguments)
        self.times: dict[Hashable, Any] = {}


def benchmark_config(launch: Callable[[], object], *, quantiles: Sequence[float]) -> list[float]:
    """The estimated milliseconds of one launch that finds L2 empty, as every quantile."""
    from tilenpu._simulator.devices import Stopwatch, spare_l2

    stopwatch = Stopwatch()
    with spare_l2():
        launch()
    return [stopwatch.microseconds / 1000] * len(quantiles)


def sparing(benchmark: Benchmark) -> Benchmark:
    """The benchmark, but it runs only for code that is new in the autotuner's present choice.

    The autotuner drops a config that does not fit without a word, so the reason is given here.
    """

    def measure(launch: Callable[[], object], quantiles: Sequence[float], **more: Any) -> Any:
        from triton.compiler.errors import CompileTimeAssertionFailure
        from triton.runtime.errors import OutOfResources

        def run() -> Any:
            global configs_measured
            configs_measured += 1
            token = is_trial.set(True)
            try:
                return benchmark(launch, quantiles=quantiles, **more)
            finally:
                is_trial.reset(token)

        known = inspect.getclosurevars(launch).nonlocals if inspect.isfunction(launch) else {}
        if not {"self", "config", "args", "current", "full_nargs"} <= known.keys():
            return run()
        try:
            return _times_of(known["self"], known["config"], known, run, len(quantiles))
        except (OutOfResources, CompileTimeAssertionFailure) as reason:
            warnings.warn(
                f"autotuning skips the config ({known['config']}): {reason}", stacklevel=1
            )
            raise

    return measure


def _times_of(tuner: Any, config: Any, known: Any, run: Callable[[], Any], count: int) -> Any:
    from tilenpu._adapters.triton.reuse import has_threads

    if not isinstance(tuner.nargs, _Round):
        tuner.nargs = _Round(tuner.nargs)
    times = tuner.nargs.times
    if takes_first_config() and times:
        return [math.inf] * count
    exact, threadless = _settings(tuner, config, set()), _settings(tuner, config, {"num_warps"})
    if same := next((key for key in (exact, threadless) if key in times), None):
        return times[same]
    if config.pre_hook:
        config.pre_hook(known["full_nargs"])
    with launches_diverted(tuner.base_fn) as launches:
        tuner.fn.run(*known["args"], **known["current"])
    # A hook may change the arguments' contents, or what a descriptor holds.
    code = tuple((each.ir("hivm"), grid, _scalars(args)) for each, grid, args in launches)
    if (key := (code, config.pre_hook)) not in times or not code:
        times[key] = [0.0] * count if takes_first_config() else run()
    times[exact if any(has_threads(each) for each, _, _ in launches) else threadless] = times[key]
    return times[key]


def _settings(tuner: Any, config: Any, more_idle: set[str]) -> Hashable:
    """Equal for configs that need not even be compiled to see that they give the same code."""
    is_wrapped = not hasattr(tuner.fn, "cache_key")  # in heuristics, which see every option
    idle = set() if is_wrapped else (_IDLE_OPTIONS | more_idle) - set(tuner.arg_names)
    # By identity, as different objects may print alike.
    values = {
        name: repr(value) if isinstance(value, int | float | str) else id(value)
        for name, value in config.all_kwargs().items()
        if name not in idle
    }
    return frozenset(values.items()), config.pre_hook


def _scalars(args: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(arg if isinstance(arg, int | float) else id(arg) for arg in args)
