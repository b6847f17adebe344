"""`tilenpu-run --compiler=vendor`."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import triton
import triton.language as tl

import tilenpu
from tilenpu_tools import _vendor_verdicts

INSTALLED = os.environ.get("TILENPU_TRITON_ASCEND")  # before conftest.py clears the settings


@pytest.mark.skipif(not INSTALLED, reason="needs TILENPU_TRITON_ASCEND")
def test_the_vendors_overflow_and_its_dropped_mask_are_reported():
    done = subprocess.run(
        ["tilenpu-run", Path(__file__).parent / "Inputs/verdicts.py", "--compiler=vendor"],
        env=os.environ | {"TILENPU_TRITON_ASCEND": INSTALLED},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    for pattern in (
        r"^first: -4.0",
        r"^first_half +yes +right +clean +[\d.]+ +[\d.]+$",
        r"^take +yes +right +out-of-bounds ",
        r"^take: .*verdicts.py:24:",
        r"^double #2: UB overflow: it needs [\d,]+ bytes of 196,608",
    ):
        assert re.search(pattern, done.stdout, re.MULTILINE), done.stdout + done.stderr


def test_a_missing_toolchain_says_how_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setenv("TILENPU_TRITON_ASCEND", str(tmp_path))
    with pytest.raises(tilenpu.Error, match=f"pip install --no-deps --target {tmp_path} triton-a"):
        _vendor_verdicts.Toolchain()


@triton.jit
def scale(x, FACTOR: tl.constexpr):
    tl.store(x + tl.arange(0, 8), FACTOR * tl.load(x + tl.arange(0, 8)))


def test_results_are_compared_and_the_script_keeps_ours(monkeypatch, capsys):
    x = tilenpu.asarray(np.ones(8, np.float32))
    doubling = scale.warmup(x, 2, grid=(1,)).asm["hivm"]

    class AlwaysDoubles:
        def compile(self, *args):
            return doubling

    monkeypatch.setattr(_vendor_verdicts, "Toolchain", AlwaysDoubles)
    with pytest.raises(SystemExit), _vendor_verdicts.comparing():  # noqa: PT012
        scale[(1,)](x, 2)
        scale[(1,)](x, 3)
    assert x.tolist() == [6] * 8
    printed = capsys.readouterr().out
    assert re.search(r"scale +yes +right +clean.*\nscale #2 +yes +wrong +clean", printed)
    assert "8 of 8 in argument 'x'; at (0,) there is 4.0, not 6.0" in printed
