"""The checker's verdict on a kernel is the same in every compile mode."""

import os
import resource
import subprocess
import sys
from ctypes import POINTER, c_float
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import triton
import triton.language as tl
from numpy.testing import assert_array_equal

import tilenpu

RACE = Path(__file__).parents[1] / "simulator/Inputs/race.mlir"
MODES = [
    ("Ascend910B1", "simd"),
    ("Ascend950", "simd"),
    ("Ascend950", "unstructured_in_simt"),
    ("Ascend950", "simt_only"),
]


def launch(mode, kernel, programs, *args):
    args = [tilenpu.asarray(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
    with tilenpu.device(mode[0], check=True):
        kernel[(programs,)](*args, compile_mode=mode[1])


@triton.jit
def keep_positive(x, y, stride):
    i = tl.arange(0, 64)
    v = tl.load(x + i) + tl.program_id(0)
    tl.store(y + tl.where(v > 0, i, 64), v)
    tl.store(y + 65 + i * stride, v)


@pytest.mark.parametrize("mode", MODES, ids="-".join)
def test_lanes_of_one_store_may_collide_but_programs_may_not(mode):
    x, y = np.arange(64, dtype=np.float32) % 7 - 3, np.zeros(66, np.float32)
    launch(mode, keep_positive, 1, x, y, 0)
    assert_array_equal(y[:64], np.maximum(x, 0))
    with pytest.raises(tilenpu.DeviceError, match="race"):
        launch(mode, keep_positive, 2, x, y, 0)


@triton.jit(do_not_specialize=["polls", "waits_for"])
def poll_then_read(flags, data, out, polls, waits_for):
    p, j = tl.program_id(0), tl.arange(0, 32)
    tl.store(data + p * 32 + j, p)
    tl.atomic_xchg(flags + p, 1)
    seen = 0
    for _ in range(polls):
        seen = tl.sum(tl.atomic_add(flags + j, 0, mask=j < tl.minimum(p, waits_for)))
    for _ in range(polls):  # and what was learned there must outlive these
        seen += tl.sum(tl.atomic_add(flags + 32 + p * 32 + j, 0))
    tl.store(out + p, seen + tl.sum(tl.load(data + j * 32, mask=j < p)))


def test_polling_takes_no_memory_and_forgets_no_order():
    def run(polls, waits_for):
        arrays = (np.zeros(2048, np.int32) for _ in range(3))
        launch(MODES[2], poll_then_read, 8, *arrays, polls, waits_for)

    def peak():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    run(1, 8)
    before = peak()
    run(3000, 8)
    assert peak() - before < 100 << 10
    with pytest.raises(tilenpu.DeviceError, match="race"):
        run(3000, 0)


@triton.jit
def careless(x, y, z, n):
    i = tl.arange(0, 16)
    tile = tl.load(x + i - 2)
    tl.store(y + tl.program_id(0) * 16 + i, tile + tl.load(x + n + 100000))
    tl.device_assert(n < 3, "too long")
    tl.store(z + i, tile + tl.program_id(0))


def careless_arguments():
    whole = np.full(64, 9, np.float32)
    y = np.ctypeslib.as_array(whole.ctypes.data_as(POINTER(c_float)), (40,))  # a storage of its own
    return whole, [np.arange(1, 13, dtype=np.float32), y, np.zeros(16, np.float32), 12]


def by_line(faults):
    return sorted(
        {(fault.kind, fault.line - careless.fn.__code__.co_firstlineno) for fault in faults}
    )


@pytest.mark.parametrize("mode", MODES, ids="-".join)
def test_every_distinct_fault_is_collected_and_the_launch_goes_on(mode):
    whole, args = careless_arguments()
    with tilenpu.device(mode[0], check="all", timing=True) as device:
        for _ in range(2):
            careless[(3,)](*map(tilenpu.asarray, args[:3]), 12, compile_mode=mode[1])
    assert [fault.kind for fault in device.faults].count("race") == 1
    assert by_line(device.faults) == [
        ("assertion", 5),
        ("out-of-bounds", 3),
        ("out-of-bounds", 4),
        ("race", 6),
    ]
    assert_array_equal(whole, [*([0, 0, *range(1, 13), 0, 0] * 3)[:40], *[9] * 24])


def test_suppressed_faults_are_passed_over(tmp_path, monkeypatch):
    file = tmp_path / "known"
    monkeypatch.setenv("TILENPU_SUPPRESSIONS", str(file))
    first = careless.fn.__code__.co_firstlineno
    known = f"out-of-bounds care*  # harmless\n\n* triton/test_verdicts.py:{first + 5}\n"
    file.write_text(known)
    with pytest.raises(tilenpu.DeviceError, match="race"):
        launch(MODES[0], careless, 3, *careless_arguments()[1])
    file.write_text(known + "race test_verdicts.py")
    launch(MODES[0], careless, 3, *careless_arguments()[1])
    file.write_text(known + "races careless")
    with pytest.raises(tilenpu.Error, match="known:4:1: error: a suppression is"):
        launch(MODES[0], careless, 3, *careless_arguments()[1])


def test_pytest_gathers_the_faults_of_its_workers(tmp_path):
    (tmp_path / "test_suite.py").write_text(
        "import numpy, pathlib, tilenpu\n"
        "def test_it():\n"
        f"    program = tilenpu.load(pathlib.Path({str(RACE)!r}))\n"
        "    program.launch(1, *numpy.zeros((2, 64), 'f'))\n"
    )
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "--numprocesses=1"],
        env=os.environ
        | {"TILENPU_CHECK": "all", "TILENPU_REPORT": "faults.xml", "TILENPU_COMPAT": "off"},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "1 passed" in done.stdout) == (1, True), done.stdout
    assert "the checker found 1 distinct fault" in done.stdout
    [case] = ElementTree.parse(tmp_path / "faults.xml").iter("testcase")
    assert (case.get("file"), case.find("failure").get("type")) == (str(RACE), "race")
