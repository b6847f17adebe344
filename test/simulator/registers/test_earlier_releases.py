"""What an earlier release made of test/passes/to_ave/chip-forms.mlir still gives its values.

Its vector functions have forms that are wrong on the chip, and its kernel has no `set_ctrl`.
"""

from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilenpu

INPUTS = Path(__file__).parents[2] / "Inputs"
X = np.arange(15, dtype=np.float16) * 20


def launch(name, check):
    out = np.zeros(15, np.int8)
    with tilenpu.device("Ascend950", check=check):
        tilenpu.load(INPUTS / name).launch(1, X, out, 13)
    return out


@pytest.mark.parametrize("name", ["rows-950-simd.hivm", "rows-950-simt.hivm", "rows-950-v1.tnpu"])
def test_a_plain_run_gives_the_old_values(name):
    sums = np.where(np.arange(15) < 13, X, 9) + np.tile(X[:5], 3)
    assert_array_equal(launch(name, check=False), sums.astype(np.int32).astype(np.int8))


@pytest.mark.parametrize("name", ["rows-950-simd.hivm", "rows-950-v1.tnpu"])
def test_the_checker_reports_what_the_chip_would_get_wrong(name):
    with pytest.raises(tilenpu.DeviceError, match="the chip writes the whole register"):
        launch(name, check=True)


@pytest.mark.parametrize(("name", "op"), [("simd", "ave.hir.vcmps"), ("simt", "func.call")])
def test_a_checked_launch_warns_of_what_the_vendor_cannot_lower(name, op):
    message = f"the vendor's back end cannot lower this '{op}'"
    with pytest.warns(RuntimeWarning, match=message), suppress(tilenpu.DeviceError):
        launch(f"rows-950-{name}.hivm", check=True)
