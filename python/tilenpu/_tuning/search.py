"""The search: proposes candidates, has an executor measure them, and keeps the right ones."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import loky

from tilenpu._runtime.snapshots import Array
from tilenpu._simulator import current_device
from tilenpu._targets import Target, TargetLike
from tilenpu._tuning import jobs
from tilenpu._tuning.candidates import Problem, difference
from tilenpu._tuning.history import History, Trial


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
    grid: Any,
    args: Sequence[Any],
    space: Mapping[str, Sequence[Any]],
    *,
    target: TargetLike | None = None,
    expected: Mapping[int, Any] | None = None,
    tolerance: float | None = None,
    trials: int = 32,
    storage: str | os.PathLike[str] | None = None,
    executor: Executor | None = None,
    workers: int | None = None,
    seed: int = 0,
) -> Tuning:
    """Finds the `config` in `space` for which `kernel[grid](*args, **config)` is fastest.

    A candidate is rejected if it does not compile, if the checker faults it, or if its arrays
    differ from `expected` (by position in `args`), or else from those of the first to be accepted.
    The search ends when `storage` holds `trials` results. `workers` candidates run at a time.
    """
    workers = loky.cpu_count() if workers is None else workers
    _check_settings(space, trials=trials, workers=workers)
    chip = current_device().target if target is None else Target.of(target)
    problem = Problem(kernel, grid, args, chip.spelling)
    wanted = None if expected is None else problem.as_results(expected)
    history = History(problem.identity, space, storage, seed)
    with ExitStack() as stack:
        pool = executor or stack.enter_context(loky.ProcessPoolExecutor(workers))
        _Search(problem, history, pool, wanted, tolerance).run(min(trials, history.size), workers)
    return Tuning(
        tuple(sorted(history.trials, key=lambda t: (t.reason is not None, t.microseconds or 0)))
    )


@dataclass
class _Search:
    problem: Problem
    history: History
    executor: Executor
    expected: Mapping[int, Array] | None
    tolerance: float | None

    def run(self, trials: int, workers: int) -> None:
        if self.expected is None and len(self.history.trials) < trials:
            self._recall_expected()
        while (missing := trials - len(self.history.trials)) > 0:
            # The first values of the space are the ones that the user trusts.
            in_order = trials == self.history.size or self.expected is None
            batch = [self.history.propose(in_order) for _ in range(min(missing, workers))]
            for config, outcome in zip(batch, self._measure(batch), strict=True):
                self.history.record(self._judge(config, outcome))

    def _recall_expected(self) -> None:
        """Values are not stored, so a resumed search runs its first accepted candidate again."""
        accepted = [trial.config for trial in self.history.trials if trial.reason is None]
        for config, outcome in zip(accepted, self._measure(accepted[:1]), strict=False):
            self._judge(config, outcome)

    def _measure(self, configs: Sequence[Mapping[str, Any]]) -> list[jobs.Outcome | str]:
        started = [
            job if isinstance(job, str) else self.executor.submit(jobs.run, job)
            for job in map(self.problem.job, configs)
        ]
        return [each if isinstance(each, str) else each.result() for each in started]

    def _judge(self, config: dict[str, Any], outcome: jobs.Outcome | str) -> Trial:
        if isinstance(outcome, str):
            return Trial(config, None, outcome)
        results = self.problem.results(outcome)
        if self.expected is None:
            self.expected = results
        reason = difference(results, self.expected, self.tolerance)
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
