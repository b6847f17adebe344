"""A quick form of the fuzzers, whose mutants are the same in every run."""

import random
import runpy
from pathlib import Path

import pytest

TARGETS = runpy.run_path(str(Path(__file__).with_name("harness.py")))["TARGETS"]


@pytest.mark.parametrize(("name", "count"), [("syntax", 1000), ("saved", 400), ("launch", 100)])
def test_mutants(name, count):
    target, chance = TARGETS[name], random.Random(0)
    seeds = list(target.seeds())
    accepted = sum(target.run(target.mutate(chance.choice(seeds), chance)) for _ in range(count))
    # Mutants that are all refused, or all accepted, would try little.
    assert 0.02 * count < accepted < 0.95 * count
