"""Runs one case with the checker and the timing model, and verifies what it computes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from tilenpu._corpus.cases import Case
from tilenpu._runtime.snapshots import Array
from tilenpu._simulator import asarray, device
from tilenpu._support.errors import Error
from tilenpu._targets import Target

_UNWRITTEN = 0x7B  # in every byte of the output: a large number in any type


class Measurement(NamedTuple):
    cycles: int
    stages: dict[str, str]


def measure(case: Case, target: Target, options: Mapping[str, Any]) -> Measurement:
    """Raises Error if the kernel does not compile, if the checker faults it, or if it is wrong."""
    arrays = [each.copy() for each in (*case.inputs, case.expected)]
    arrays[-1].view(np.uint8).fill(_UNWRITTEN)
    with device(target, check=True, timing=True) as chip:
        compiled = case.kernel[case.grid](*map(asarray, arrays), *case.sizes, **options)
    _require_close("the output", arrays[-1], case.expected, case.tolerance)
    for position, given in enumerate(case.inputs):
        _require_close(f"input {position}", arrays[position], given, 0)
    stages = {stage: compiled.asm[stage] for stage in ("tile", "hivm")}
    return Measurement(chip.launches[0].cycles, stages)


def _require_close(name: str, got: Array, wanted: Array, tolerance: float) -> None:
    if (wrong := ~np.isclose(got.astype(float), wanted.astype(float), tolerance, tolerance)).any():
        first = tuple(map(int, np.argwhere(wrong)[0]))
        raise Error(
            f"{wrong.sum()} of {wrong.size} values of {name} are wrong: at {list(first)} "
            f"there is {got[first]!s}, not {wanted[first]!s}"
        )
