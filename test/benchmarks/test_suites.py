"""The plugin that samples other projects' suites."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("torch")

SUITE = """
import weakref, pytest, torch

tensors = []

@pytest.mark.parametrize("k", range(9))
def test_leaves_things_behind(k):
    x = torch.zeros(1)
    print("found", x.device, sum(each() is not None for each in tensors))
    tensors.append(weakref.ref(x))
    torch.set_default_device("meta")
    raise ValueError
"""


def test_a_case_inherits_no_default_device_and_no_tensors(tmp_path):
    (tmp_path / "test_theirs.py").write_text(SUITE)
    plugins = Path(__file__).parents[2] / "benchmarks" / "suites"
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-qs", "--tb=no", "-p", "sample", "--sample", "3"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(plugins)},
        capture_output=True,
        text=True,
    )
    assert run.stdout.count("found cpu 0") == 3, run.stdout
    assert "3 failed" in run.stdout
