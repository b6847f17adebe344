"""Atomics that DMA lacks, which run under a ticket lock."""

import re
from importlib.util import find_spec

import numpy as np
import pytest
import triton
import triton.language as tl
from numpy.testing import assert_array_equal

import tilenpu
from tilenpu._simulator import launcher

_DEVICES = {
    "910b": ("Ascend910B1", "builtin", {}),
    "910b-vendor": ("Ascend910B1", "vendor", {}),
    "950": ("Ascend950", "builtin", {}),
    "950-simd": ("Ascend950", "builtin", {"compile_mode": "simd"}),
}


@pytest.fixture(params=_DEVICES)
def launch(request):
    chip, library, options = _DEVICES[request.param]
    if library == "vendor" and not all(map(find_spec, ("ascendnpuir", "llvmlite"))):
        pytest.skip("needs the vendor extra")

    def run(kernel, programs, *args):
        args = [tilenpu.asarray(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
        with tilenpu.device(chip, check=True, library=library):
            return kernel[(programs,)](*args, **options)

    return run


@triton.jit
def draw(counter, owners):
    program = tl.program_id(0)
    for _ in range(program % 4):
        if program % 5 != 0:
            tl.store(owners + tl.atomic_add(counter, 1), program)


def drawers(programs):
    return [p for p in range(programs) for _ in range(p % 4) if p % 5]


def test_tickets_in_loops_and_branches(launch):
    expected = drawers(150)
    counter, owners = np.zeros(1, np.int32), np.zeros(len(expected), np.int32)
    launch(draw, 150, counter, owners)
    assert_array_equal(np.sort(owners), expected)


def draw_as_hivm(counter, owners):
    with tilenpu.device("Ascend910B1"):
        return draw.warmup(tilenpu.asarray(counter), tilenpu.asarray(owners), grid=(1,)).asm["hivm"]


@triton.jit
def chain(turn, log):
    """Each program waits for the one after it."""
    position = tl.num_programs(0) - 1 - tl.program_id(0)
    while tl.atomic_cas(turn, position, -1) != position:
        pass
    tl.store(log, tl.load(log) * 3 + position)
    tl.atomic_xchg(turn, position + 1)


def test_programs_may_wait_for_later_ones(launch):
    turn, log = np.zeros(1, np.int32), np.zeros(1, np.int32)
    launch(chain, 6, turn, log)
    assert log[0] == int("012", 3) * 27 + 3 * 9 + 4 * 3 + 5


def test_spinning_for_good_is_a_deadlock(launch):
    with pytest.raises(tilenpu.DeviceError) as caught:
        launch(chain, 3, np.array([7], np.int32), np.zeros(1, np.int32))
    assert caught.value.kind == "deadlock"


@triton.jit
def on_tiles(cells, olds, n, N: tl.constexpr):
    i, program = tl.arange(0, N), tl.program_id(0)
    tl.store(olds + program * N + i, tl.atomic_add(cells + i, 1, i < n), i < n)
    tl.atomic_or(cells + N + i % 3, 1 << program)
    tl.atomic_add(cells + 2 * N + i, 2)


def test_tiles_with_old_values_and_shared_addresses(launch):
    cells, olds = np.zeros((3, 32), np.int32), np.zeros((5, 32), np.int32)
    launch(on_tiles, 5, cells, olds, 20, 32)
    assert_array_equal(cells, [[5] * 20 + [0] * 12, [31] * 3 + [0] * 29, [10] * 32])
    assert_array_equal(np.sort(olds[:, :20], axis=0), np.arange(5)[:, None] + np.zeros(20))


@triton.jit
def both_kinds(cells, olds):
    tl.store(olds + tl.program_id(0), tl.atomic_xchg(cells, 0))
    tl.atomic_add(cells + tl.arange(0, 32) * 5 % 2, 1)


def test_the_chips_own_atomics_take_the_lock_beside_emulated_ones(launch):
    cells, olds = np.zeros(2, np.int32), np.zeros(9, np.int32)
    compiled = launch(both_kinds, 9, cells, olds)
    assert cells[0] + olds.sum() == cells[1] == 9 * 16
    assert compiled.asm["hivm"].count('ticket = "inside"') == 2


@triton.jit
def next_product(counter, a, c):
    """The cube needs a scalar that only a vector core can fetch."""
    i = tl.arange(0, 16)
    at = tl.atomic_add(counter, 1) * 256 + i[:, None] * 16 + i[None, :]
    tl.store(c + at, tl.dot(tl.load(a + at), tl.load(a + at)))


def test_ticket_chooses_the_work_of_the_cube(launch):
    a = (np.arange(40 * 256) % 7).astype(np.float32).reshape(40, 16, 16)
    c = np.zeros_like(a)
    launch(next_product, 40, np.zeros(1, np.int32), a, c)
    assert_array_equal(c, a @ a)


# A loop that reads global memory gives other cores their turn. Its length varies with the block.
_IDLE = """scf.while (%step_ = %zero_) : (index) -> index {
  %block_ = hivm.hir.get_block_idx -> i64
  %word_ = memref.load %arg1[%zero_] : memref<?xi8, #hivm.address_space<gm>>
  %number_ = arith.index_cast %block_ : i64 to index
  %next_ = arith.addi %step_, %number_ : index
  %more_ = arith.cmpi ult, %next_, %long_ : index
  scf.condition (%more_) %next_ : index
} do {
^bb0(%done_: index):
  %after_ = arith.addi %done_, %one_ : index
  scf.yield %after_ : index
}
"""


@pytest.mark.parametrize("waits", [True, False])
def test_lock_excludes_cores_that_are_stopped_anywhere(monkeypatch, waits):
    """Without its marks, and idling before each store, cores are switched inside the protocol."""
    monkeypatch.setattr(launcher, "_host_threads", lambda: 1)
    expected = drawers(24)
    counter, owners = np.zeros(1, np.int32), np.zeros(len(expected), np.int32)
    text = re.sub(r' \{tilenpu.ticket = "\w+"\}', "", draw_as_hivm(counter, owners))
    constants = """%zero_ = arith.constant 0 : index %false_ = arith.constant false
        %one_ = arith.constant 1 : index %long_ = arith.constant 2000 : index"""
    text = text.replace("hivm.hir.set_mask_norm", constants)
    text = text.replace("hivm.hir.store", f"{_IDLE}hivm.hir.store")
    if not waits:
        text = re.sub(r"scf.condition\(%\w+\)", "scf.condition(%false_)", text)
    with tilenpu.device("Ascend910B1"):
        tilenpu.compile(text).launch((24,), counter, owners)
    assert (sorted(owners) == expected) == waits


@triton.jit
def exchange(word, olds):
    tl.store(olds + tl.program_id(0), tl.atomic_xchg(word, tl.program_id(0) + 1))


def test_contention_takes_time():
    def cycles(programs):
        arrays = np.zeros(1, np.int32), np.zeros(programs, np.int32)
        with tilenpu.device("Ascend910B1", timing=True) as device:
            exchange[(programs,)](*map(tilenpu.asarray, arrays))
        return device.launches[-1].cycles

    assert cycles(48) > 20 * cycles(1)
