"""The search: proposes candidates, has an executor measure them, and keeps the right ones."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import loky
from triton import KernelInterface

from tilenpu._simulator import current_device
from tilenpu._targets import Target, TargetLike
from tilenpu._tuning.candidates import FunctionProblem, KernelProblem
from tilenpu._tuning.history import History, Trial
from tilenpu._tuning.values import (
    Measurement,
    Values,
    difference,
    expected_values,
    reference_values,
)


@dataclass(frozen=True)
class Tuning:
    trials: tuple[Trial, ...]
    """The fastest first, and those that were rejected last."""

    @property
    def best(self) -> dict[str, Any]:
        """The keywords to launch with."""
        if self.trials[0].reason is not None:
            raise ValueError(f"every candidate was rejected:\n{self}")
        return dict(self.trials[0].config)

    def __str__(self) -> str:
        return "\n".join(map(_describe, self.trials))


def tune(
    kernel: Any,
    grid: Any = None,
    args: Sequence[Any] = (),
    space: Mapping[str, Sequence[Any]] | None = None,
    *,
    target: TargetLike | None = None,
    expected: Mapping[int, Any] | None = None,
    reference: Callable[..., Any] | None = None,
    tolerance: float | None = None,
    trials: int = 32,
    storage: str | os.PathLike[str] | None = None,
    executor: Executor | None = None,
    workers: int | None = None,
    seed: int = 0,
) -> Tuning:
    """Finds the `config` in `space` for which `kernel[grid](*args, **config)` is fastest.

    Without a grid, `kernel` is a host function, and the time is that of all its launches.
    A candidate is rejected if it does not compile, if the checker faults it, or if its arrays
    differ from `expected` (by position in `args`) and from what `reference(*args)` returns and
    writes, or else from those of the first to be accepted.
    The search ends when `storage` holds `trials` results. `workers` candidates run at a time.
    """
    workers = loky.cpu_count() if workers is None else workers
    space = space or {}
    _check_settings(space, trials=trials, workers=workers)
    if isinstance(kernel, KernelInterface) == (grid is None):
        raise TypeError("tune takes a kernel with a grid, or a host function without one")
    if grid is None and executor is not None:
        raise TypeError("a host function runs in this process, so it takes no executor")
    chip = (current_device().target if target is None else Target.of(target)).spelling
    wanted = None if reference is None else reference_values(args, reference)
    if expected is not None:
        wanted = (wanted or {}) | expected_values(args, expected)
    with ExitStack() as stack:
        problem: KernelProblem | FunctionProblem
        if grid is None:
            problem, workers = FunctionProblem(kernel, args, chip), 1
        else:
            pool = executor or stack.enter_context(loky.ProcessPoolExecutor(workers))
            problem = KernelProblem(kernel, grid, args, chip, pool)
        history = History(problem.identity, space, storage, seed)
        _Search(problem, history, wanted, tolerance).run(min(trials, history.size), workers)
    return Tuning(
        tuple(sorted(history.trials, key=lambda t: (t.reason is not None, t.microseconds or 0)))
    )


@dataclass
class _Search:
    problem: KernelProblem | FunctionProblem
    history: History
    expected: Values | None
    tolerance: float | None

    def run(self, trials: int, workers: int) -> None:
        if self.expected is None and len(self.history.trials) < trials:
            self._recall_expected()
        while (missing := trials - len(self.history.trials)) > 0:
            # The first values of the space are the ones that the user trusts.
            in_order = trials == self.history.size or self.expected is None
            batch = [self.history.propose(in_order) for _ in range(min(missing, workers))]
            for config, outcome in zip(batch, self.problem.measure(batch), strict=True):
                self.history.record(self._judge(config, outcome))

    def _recall_expected(self) -> None:
        """Values are not stored, so a resumed search runs its first accepted candidate again."""
        accepted = [trial.config for trial in self.history.trials if trial.reason is None]
        for config, outcome in zip(accepted, self.problem.measure(accepted[:1]), strict=False):
            self._judge(config, outcome)

    def _judge(self, config: dict[str, Any], outcome: Measurement | str) -> Trial:
        if isinstance(outcome, str):
            return Trial(config, None, outcome)
        if self.expected is None:
            self.expected = outcome.values
        reason = difference(outcome.values, self.expected, self.tolerance)
        return Trial(config, None if reason else outcome.microseconds, reason)


def _check_settings(space: Mapping[str, Sequence[Any]], **counts: int) -> None:
    for name, count in counts.items():
        if count < 1:
            raise ValueError(f"{name} must be positive, not {count}")
    if not space:
        raise ValueError("the space has nothing to tune")
    for name, values in space.items():
        is_list = isinstance(values, Sequence) and not isinstance(values, str)
        if not (
            is_list and values and all(isinstance(v, int | float | str | None) for v in values)
        ):
            raise ValueError(f"space[{name!r}] must list numbers or strings, not be {values!r}")
        if len(set(values)) < len(values):
            raise ValueError(f"space[{name!r}] has a value twice: {values!r}")


def _describe(trial: Trial) -> str:
    config = ", ".join(f"{name}={value!r}" for name, value in trial.config.items())
    if trial.reason is None:
        return f"{trial.microseconds:10.2f} us  {config}"
    return f"{'rejected':>13}  {config}\n" + "\n".join(
        f"{'':17}{line}" for line in trial.reason.splitlines()
    )
