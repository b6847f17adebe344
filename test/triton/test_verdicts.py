"""The checker's verdict on a kernel is the same in every compile mode."""

import resource

import numpy as np
import pytest
import triton
import triton.language as tl
from numpy.testing import assert_array_equal

import tilenpu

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
