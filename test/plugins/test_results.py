"""What --bisect takes for a difference."""

import ml_dtypes
import numpy as np
import pytest

from tilenpu._bisect.results import Arguments


def difference(argument, change):
    arguments = Arguments([argument])
    wanted = arguments.results(())
    change()
    return arguments.difference(arguments.results(()), wanted, None)


@pytest.mark.parametrize(
    ("dtype", "close", "far"),
    [(np.float32, 1.00005, 1.001), (np.float16, 1.002, 1.02), (ml_dtypes.bfloat16, 1.02, 1.1)],
)
def test_the_tolerance_follows_the_type_and_the_size(dtype, close, far):
    for factor, differs in [(close, False), (far, True)]:
        x = np.full(4, 2**-10, dtype)
        assert bool(difference(x, lambda: x.fill(2**-10 * factor))) == differs  # noqa: B023


def test_a_write_beyond_a_view():
    x = np.zeros(8, np.int32)
    message = difference(x[:4], lambda: x.put(6, 1))
    assert message == "1 of 8 values of the storage of argument 0 differ: at [6] there is 1, not 0"


def test_writes_that_reach_us_are_undone():
    x = np.zeros(8, np.int32)
    arguments = Arguments([x])
    x[3] = 1
    arguments.restore()
    assert not x.any()
