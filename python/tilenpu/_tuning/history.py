"""The trials of a search: which to try next, and what is known of the others."""

from __future__ import annotations

import hashlib
import itertools
import json
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import optuna
from optuna.storages.journal import JournalFileBackend, JournalFileSymlinkLock, JournalStorage

from tilenpu._support.files import write_whole

_REASON = "reason"
_REPEATS = 10
"""After so many proposals that were all tried before, a sweep in order takes over for one."""


@dataclass(frozen=True)
class Trial:
    config: dict[str, Any]
    microseconds: float | None
    """An estimate. None if the candidate was rejected."""
    reason: str | None = None
    """Why it was rejected."""


class History:
    """An Optuna study in which no configuration is measured twice."""

    def __init__(
        self,
        problem: str,
        space: Mapping[str, Sequence[Any]],
        path: str | os.PathLike[str] | None,
        seed: int,
    ) -> None:
        self._space = {name: list(values) for name, values in space.items()}
        self._distributions: dict[str, optuna.distributions.BaseDistribution] = {
            name: optuna.distributions.CategoricalDistribution(values)
            for name, values in self._space.items()
        }
        digest = hashlib.sha256(json.dumps(self._space, sort_keys=True).encode()).hexdigest()
        with _quiet():
            self._study = optuna.create_study(
                storage=None if path is None else _journal(Path(path)),
                sampler=optuna.samplers.TPESampler(seed=seed, constant_liar=True),
                study_name=f"{problem}-{digest[:16]}",
                load_if_exists=True,
            )
        self._open: dict[tuple[Any, ...], optuna.Trial] = {}
        self._done = {
            self._key(past.params): Trial(past.params, past.value, past.user_attrs.get(_REASON))
            for past in self._study.trials
            if past.value is not None or _REASON in past.user_attrs
        }
        self._in_order = itertools.product(*self._space.values())

    @property
    def size(self) -> int:
        return math.prod(map(len, self._space.values()))

    @property
    def trials(self) -> list[Trial]:
        return list(self._done.values())

    def propose(self, in_order: bool) -> dict[str, Any]:
        """A configuration that is new. There must be one."""
        for _ in range(0 if in_order else _REPEATS):
            trial = self._study.ask(self._distributions)
            if self._is_new(self._key(trial.params)):
                break
            self._study.tell(trial, state=optuna.trial.TrialState.FAIL)
        else:
            values = next(filter(self._is_new, self._in_order))
            fixed = dict(zip(self._space, values, strict=True))
            self._study.enqueue_trial(fixed)
            trial = self._study.ask(self._distributions)
        self._open[self._key(trial.params)] = trial
        return dict(trial.params)

    def record(self, result: Trial) -> None:
        key = self._key(result.config)
        trial = self._open.pop(key)
        if result.reason is None:
            self._study.tell(trial, result.microseconds)
        else:
            trial.set_user_attr(_REASON, result.reason)
            # The sampler learns to avoid what was pruned, but ignores what failed.
            self._study.tell(trial, state=optuna.trial.TrialState.PRUNED)
        self._done[key] = result

    def _key(self, config: Mapping[str, Any]) -> tuple[Any, ...]:
        return tuple(config[name] for name in self._space)

    def _is_new(self, key: tuple[Any, ...]) -> bool:
        return key not in self._done and key not in self._open


def _journal(path: Path) -> JournalStorage:
    lock = JournalFileSymlinkLock(os.fspath(path))
    if path.exists():
        lock.acquire()
        try:
            _prepare_for_appending(path)
        finally:
            lock.release()
    return JournalStorage(JournalFileBackend(os.fspath(path), lock))


def _prepare_for_appending(path: Path) -> None:
    """Optuna would append to any file, even to half a line, and then fail to read it for good."""
    lines = [line for line in path.read_text("utf-8-sig", "replace").split("\n") if line.strip()]
    if lines and not lines[0].startswith('{"op_code":'):
        raise ValueError(f"{path} is not a file of tuning results in UTF-8")
    for number, line in enumerate(lines, 1):
        try:
            json.loads(line)
        except ValueError:
            if number < len(lines):
                raise ValueError(f"entry {number} of {path} is damaged") from None
            lines.pop()  # Its writer was killed.
    if (tidy := "".join(f"{line}\n" for line in lines).encode()) != path.read_bytes():
        write_whole(path, tidy)


@contextmanager
def _quiet() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(verbosity)
