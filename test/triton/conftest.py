import numpy as np
import pytest

import tilenpu


@pytest.fixture
def launch():
    """Runs a kernel on NumPy arrays with the checker on, and returns the compiled kernel."""

    def run(kernel, *args, grid=(1,), **keywords):
        args = [tilenpu.asarray(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
        with tilenpu.device("Ascend910B1", check=True):
            return kernel[grid](*args, **keywords)

    return run
