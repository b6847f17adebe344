"""A mode changes torch and Triton for good, so each suite under Inputs runs in its own process."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tilenpu import compat

INPUTS = Path(__file__).parent / "Inputs"


@pytest.mark.parametrize(("mode", "flags"), [("npu", ["--numprocesses=1"]), ("cuda", [])])
def test_suite_written_for_the_device(mode, flags):
    suite = INPUTS / mode
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", f"--confcutdir={suite}", *flags, suite],
        env=os.environ | {"TILENPU_COMPAT": mode, "TILENPU_CHECK": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, done.stdout


def test_off_by_default():
    assert find_spec("torch_npu") is None


def test_unknown_mode():
    with pytest.raises(ValueError, match="unknown compatibility mode 'rocm'"):
        compat.enable("rocm")
