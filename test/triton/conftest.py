import runpy
from pathlib import Path

import numpy as np
import pytest

import tilenpu

IN_NUMPY = runpy.run_path(str(Path(__file__).with_name("in_numpy.py")))


@pytest.fixture
def launch():
    """Runs a kernel on NumPy arrays with the checker on, and returns the compiled kernel."""

    def run(kernel, *args, grid=(1,), **keywords):
        args = [tilenpu.asarray(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
        with tilenpu.device("Ascend910B1", check=True):
            return kernel[grid](*args, **keywords)

    return run


@pytest.fixture(params=["Ascend910B1", "Ascend950"])
def small_chip(request, tmp_path_factory):
    """A chip with four vector cores, on which a grid of a hundred programs is a large one."""
    path = tmp_path_factory.getbasetemp() / f"small-{request.param}.toml"
    path.write_text(f'base = "{request.param}"\ncube_cores = 2\n')
    return path


@pytest.fixture
def agrees(small_chip):
    """Checks a launch against NumPy, and returns the compiler's remarks."""

    def check(kernel, grid, *args, **constants):
        expected = [arg.copy() if isinstance(arg, np.ndarray) else arg for arg in args]
        IN_NUMPY["run"](kernel.fn, grid, *expected, **constants)
        given = [
            tilenpu.asarray(arg.copy()) if isinstance(arg, np.ndarray) else arg for arg in args
        ]
        with tilenpu.device(small_chip, check=True):
            compiled = kernel[grid](*given, **constants)
        for got, want in zip(given, expected, strict=True):
            np.testing.assert_array_equal(np.asarray(got), want)
        return "\n".join(remark.message for remark in compiled.function.remarks)

    return check


@pytest.fixture(params=["Ascend910B1", "Ascend950"])
def run(request):
    """Launches on each kind of chip under the checker, and returns the compiled kernel."""

    def launch(kernel, grid, *args, **constants):
        args = [tilenpu.asarray(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
        with tilenpu.device(request.param, check=True):
            return kernel[grid](*args, **constants)

    return launch
