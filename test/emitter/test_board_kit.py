"""A board kit's host program builds and passes against our own headers."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

import tilenpu

DOUBLE = Path(__file__).parents[1] / "Inputs/double.mlir"
SCRIPT = """
import torch, triton, triton.language as tl

@triton.jit
def scaled_square(x, out, scale, total):
    at = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :] + 1024 * tl.program_id(0)
    tile = tl.load(x + at)
    tl.store(out + at, (tl.dot(tile, tile) * scale).to(tl.float16))
    tl.store(total + 1 + tl.atomic_add(total, 1), 7)

both = torch.randn(2, 3072).half()
for _ in range(2):
    scaled_square[3,](both[0], both[1], 0.25, torch.zeros(4, dtype=torch.int32))
"""


def run(*words, **options):
    return subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)


def test_of_a_kernel(tmp_path):
    kit = tmp_path / "kit"
    assert run("tilenpu-run", DOUBLE, "8xf32=arange", "8xf32", "--board-kit", kit).returncode == 0
    assert "Nobody has run" in (kit / "README.md").read_text()
    assert "find_package(ASC" in (kit / "CMakeLists.txt").read_text()
    expected = np.fromfile(kit / "data/1.expected.bin", np.float32)
    np.testing.assert_array_equal(expected, 2 * np.arange(8))

    done = run("tilenpu-run", kit / "main.asc", "--check")
    assert done.returncode == 0, done.stderr
    assert "values: agree with the simulator's\nmeasured: " in done.stdout
    assert "estimated for Ascend910B1: " in done.stdout

    (expected + np.float32([0, 0, 1e-5, 0, 0, 0.5, 0, 0])).tofile(kit / "data/1.expected.bin")
    done = run("tilenpu-run", kit / "main.asc")
    assert done.returncode == 1
    assert "1 of 8 elements differ; element 5 is 10, not 10.5" in done.stdout

    done = run(kit / "run.sh", env={"PATH": os.environ["PATH"]})
    assert (done.returncode, "CANN is not set up" in done.stderr) == (2, True)


def test_of_a_script_with_a_workspace_a_lock_and_shared_memory(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    done = run("tilenpu-run", script, "--board-kit", tmp_path / "kits")
    assert done.returncode == 0, done.stderr
    assert [kit.name for kit in (tmp_path / "kits").iterdir()] == ["scaled_square"]
    done = run("tilenpu-run", tmp_path / "kits/scaled_square/main.asc", "--check")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "x and out: the same bytes\ntotal: the same bytes\n" in done.stdout


def test_no_array_changes_and_bad_arguments_write_nothing(tmp_path):
    program, x, out = tilenpu.compile(DOUBLE), np.ones(8, np.float32), np.zeros(8, np.float32)
    with pytest.raises(tilenpu.ArgumentError):
        program.save_board_kit(tmp_path / "kit", 1, x)
    with pytest.raises(tilenpu.UnsupportedError, match="addresses as integers"):
        program.save_board_kit(tmp_path / "kit", 1, x, out.ctypes.data)
    assert not (tmp_path / "kit").exists()
    program.save_board_kit(tmp_path / "kit", 1, x, out)
    assert not out.any()
