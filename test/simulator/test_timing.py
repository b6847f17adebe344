"""The timing model, one cause at a time: each test times two kernels that differ in it."""

import numpy as np
import pytest
import torch

import tilenpu
from tilenpu._targets import target_named
from tilenpu._targets.timing_figures import timing_of

B1 = timing_of(target_named("Ascend910B1"))
TYPES = (
    "!ub = memref<4096xf32, #ub> !gm = memref<?xf32, #gm> "
    "!row = memref<4096xf32, strided<[1], offset: ?>, #gm> "
    "!l1 = memref<8x8x16x16xf16, #l1> !l0c = memref<8x8x16x16xf32, #l0c>"
)
BUFFERS = """
    %x = hivm.hir.pointer_cast(%a0) : !ub
    %y = hivm.hir.pointer_cast(%a65792) : !ub
    %z = hivm.hir.pointer_cast(%a131072) : !ub
"""
ADD = "hivm.hir.vadd ins(%x, %y : !ub, !ub) outs(%z : !ub)"
PRODUCT = """
    %f = hivm.hir.pointer_cast(%a0) : !l1
    %sums = hivm.hir.pointer_cast(%a0) : !l0c
    %true = arith.constant true
    hivm.hir.mmadL1 ins(%f, %f, %true, %c128, %c128, %c128 : !l1, !l1, i1, index, index, index)
        outs(%sums : !l0c)
"""


def repeat(times, body):
    return f"scf.for %i = %c0 to %c{times} step %c1 {{ {body} }}"


def flag(source, target):
    pair = f"[<PIPE_{source}>, <PIPE_{target}>, <EVENT_ID0>]"
    return f"hivm.hir.set_flag{pair}\nhivm.hir.wait_flag{pair}\n"


def load(offset):
    return f"""
    %row = memref.reinterpret_cast %g to offset: [{offset}], sizes: [4096], strides: [1]
        : !gm to !row
    hivm.hir.load ins(%row : !row) outs(%x : !ub)
    """


def stream(rows, shift=0):
    """Each block loads `rows` rows of its own."""
    own = f"""
    %number = hivm.hir.get_block_idx -> i64
    %block = arith.index_cast %number : i64 to index
    %first = arith.muli %block, %c{rows} : index
    """
    row = f"""
    %n = arith.addi %first, %i : index
    %start = arith.muli %n, %c4096 : index
    %at = arith.addi %start, %c{shift} : index
    """
    return own + repeat(rows, row + load("%at"))


@pytest.fixture
def timed(kernel):
    def launch(body, grid=1, core="AIV", target="Ascend910B1", check=False):
        program = kernel("%g: !gm", BUFFERS * (core == "AIV") + body, core, TYPES)
        with tilenpu.device(target, check=check, timing=True):
            return program.launch(grid, np.zeros(1 << 26, np.float32))

    return launch


def test_a_vector_op_takes_a_cycle_a_repeat_and_two_in_a_bank_conflict(timed):
    clean = timed(repeat(100, ADD)).cycles
    assert clean == pytest.approx(100 * (64 + B1.vector.start_up), rel=0.01)
    assert timed(repeat(100, ADD.replace("%y", "%z"))).cycles - clean == 100 * 64


def test_pipes_overlap_unless_flags_order_them(timed):
    loads, adds = (timed(repeat(50, body)).cycles for body in (load("%c0"), ADD))
    assert timed(repeat(50, load("%c0") + ADD)).cycles == pytest.approx(loads, rel=0.02)
    in_turn = load("%c0") + flag("MTE2", "V") + ADD + "\n" + flag("V", "MTE2")
    latencies = 50 * (B1.dma.to_ub.latency + B1.vector.latency + 2 * B1.sync.flag)
    assert timed(repeat(50, in_turn)).cycles == pytest.approx(loads + adds + latencies, rel=0.03)


def test_a_full_queue_holds_up_other_pipes(timed):
    def then_loads(count):
        return timed(repeat(count, ADD) + repeat(100, load("%c0"))).cycles

    depth, add = B1.sync.queue_depth, 64 + B1.vector.start_up
    assert then_loads(depth) - then_loads(depth - 10) < 2 * add
    assert then_loads(depth + 40) - then_loads(depth + 30) == pytest.approx(10 * add, abs=2)


def test_what_would_overfill_a_queue_is_still_timed(timed):
    pair = "[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]"
    held = timed(f"hivm.hir.wait_flag{pair} {repeat(100, ADD)} hivm.hir.set_flag{pair}")
    assert held.cycles > timed(repeat(100, ADD)).cycles


def test_cores_share_the_bandwidth_of_hbm(timed):
    alone, together = timed(stream(64)), timed(stream(64), grid=48)
    assert alone.cycles == pytest.approx(64 * 16384 / B1.memory.miss_rate, rel=0.03)
    assert together.cycles == pytest.approx(48 * 64 * 16384 / B1.memory.hbm_rate, rel=0.03)
    assert "the bandwidth of HBM" in together.report()


def test_a_load_takes_longer_to_arrive_while_hbm_is_busy(timed):
    in_turn = stream(64).replace(
        "hivm.hir.load", "hivm.hir.pipe_barrier[<PIPE_MTE2>] hivm.hir.load"
    )
    alone, together = timed(in_turn).cycles, timed(in_turn, grid=24).cycles
    # That is not for lack of bandwidth.
    assert 24 * 64 * 16384 / B1.memory.hbm_rate < alone < 0.85 * together


def test_a_load_is_not_held_up_by_a_store_before_it_that_starts_later(timed):
    store = "hivm.hir.store ins(%z : !ub) outs(%row : !row)"
    first = load("%c0") + repeat(30, ADD) + flag("V", "MTE3") + store + "\n"
    loads = repeat(20, load("%c0").replace("%row", "%again"))
    assert timed(first + loads).cycles < 1.1 * max(timed(first).cycles, timed(loads).cycles + 500)


def test_l2_serves_a_second_pass_only_if_it_holds_the_first(timed):
    def read_twice(target):
        launch = timed(repeat(2, stream(160).replace("%i ", "%j ")), grid=40, target=target)
        return launch._profile.estimate.traffic.from_hbm / (100 << 20)

    assert read_twice("Ascend910B3") == 1  # 192 MiB
    assert read_twice("Ascend910B4") == 2  # 96 MiB


def test_unaligned_rows_waste_bandwidth(timed):
    aligned, shifted = (timed(stream(64, shift), grid=48).cycles for shift in (0, 1))
    assert shifted / aligned == pytest.approx(1 + B1.memory.unaligned_row / 16384, abs=0.005)


def test_blocks_beyond_the_cores_wait_for_one(timed):
    one, full, over = (timed(repeat(10, ADD), grid) for grid in (1, 48, 49))
    assert full.cycles == one.cycles
    assert full.microseconds > one.microseconds > one.cycles / B1.megahertz
    assert over.cycles == pytest.approx(2 * one.cycles + B1.launch.next_block, abs=2)


def test_the_cube_takes_a_cycle_a_fractal_while_mte1_stages_the_next(timed):
    small = PRODUCT.replace("%c128, %c128, %c128", "%c128, %c128, %c16")
    assert timed(repeat(100, PRODUCT), core="AIC").cycles == pytest.approx(100 * 8**3, rel=0.03)
    # With few columns, staging 32 KiB of A and 4 KiB of B sets the pace.
    assert timed(repeat(100, small), core="AIC").cycles == pytest.approx(100 * (128 + 32), rel=0.1)


def test_scalar_arithmetic_counts(timed):
    extra = timed(repeat(100, "%q = arith.divui %i, %c3 : index")).cycles
    assert extra - timed(repeat(100, "")).cycles == 100 * B1.scalar.division


def test_a_cross_core_flag_orders_two_cores(mixed):
    def cycles(set_flag, wait):
        program = mixed("", repeat(20, PRODUCT) + set_flag, BUFFERS + wait + repeat(20, ADD), TYPES)
        with tilenpu.device(timing=True):
            return program.launch(1).cycles

    ordered = cycles(
        "hivm.hir.sync_block_set[<CUBE>, <PIPE_M>, <PIPE_S>] flag = 0",
        "hivm.hir.sync_block_wait[<VECTOR>, <PIPE_M>, <PIPE_S>] flag = 0\n",
    )
    adds = 20 * (64 + B1.vector.start_up)
    assert ordered - cycles("", "") == pytest.approx(B1.sync.cross_core_flag + adds, abs=30)


def test_neither_host_threads_nor_the_checker_change_the_estimate(timed):
    body = stream(8).replace("hivm.hir.load", "hivm.hir.pipe_barrier[<PIPE_MTE2>] hivm.hir.load")
    assert len({timed(body, 500, check=check).cycles for check in (False, False, True)}) == 1


def test_the_timeline_of_a_long_launch_is_bounded(timed):
    short_add = "%s = hivm.hir.pointer_cast(%a0) : memref<8xf32, #ub>\n" + (
        "hivm.hir.vabs ins(%s : memref<8xf32, #ub>) outs(%s : memref<8xf32, #ub>)"
    )
    estimate = timed(repeat(100_000, short_add), grid=2)._profile.estimate
    assert (estimate.shown_cores, estimate.is_cut_short) == (1, True)
    assert len(estimate.spans) < 100_000


def test_an_empty_grid_takes_no_cycles(timed):
    launch = timed(ADD, grid=0)
    assert launch.cycles == 0
    assert "0 cycles" in launch.report()


def test_a_launch_is_timed_only_on_request(kernel, monkeypatch):
    program = kernel("", "")
    with pytest.raises(Exception, match="not timed; launch it in"):
        _ = program.launch(1).cycles
    monkeypatch.setenv("TILENPU_TIMING", "1")
    assert program.launch(1).cycles > 0


def test_a_row_reduction_holds_up_the_loads_behind_it(timed):
    """The library's routine makes the scalar unit wait for the vector pipe."""
    sums = "memref<1xf32, #ub>"
    reduce = f"""%sum = hivm.hir.pointer_cast(%a0) : {sums}
        hivm.hir.vreduce <sum> ins(%y : !ub) outs(%sum : {sums}) reduce_dims = [0]"""
    adds, loads = repeat(20, ADD), repeat(20, load("%c0"))
    assert timed(adds + loads).cycles == pytest.approx(timed(loads).cycles, abs=300)
    in_turn = timed(adds).cycles + timed(loads).cycles
    assert timed(adds + reduce + "\n" + loads).cycles == pytest.approx(in_turn, abs=50)


def from_hbm(launch):
    return launch._profile.estimate.traffic.from_hbm


@pytest.mark.parametrize("library", [np, torch])
def test_a_launch_finds_in_l2_what_an_earlier_one_of_its_device_used(kernel, library):
    program, size = kernel("%g: !gm", BUFFERS + stream(64), "AIV", TYPES), 64 * 16384
    array = library.zeros(size // 4, dtype=library.float32)
    with tilenpu.device(timing=True):
        cold, warm = program.launch(1, array), program.launch(1, array[:])
        assert (from_hbm(cold), from_hbm(warm)) == (size, 0)
        assert warm.cycles == pytest.approx(size / B1.dma.to_ub.rate, rel=0.03)
        # The host is likely to give each of these the address of the one before.
        for _ in range(3):
            del array
            array = library.zeros(size // 4, dtype=library.float32)
            assert program.launch(1, array).cycles == cold.cycles
    with tilenpu.device(timing=True):
        assert program.launch(1, array).cycles == cold.cycles


def test_later_launches_evict_what_an_earlier_one_left(kernel):
    program = kernel("%g: !gm", BUFFERS + stream(100), "AIV", TYPES)
    first, second = (np.zeros(40 * 100 * 4096, np.float32) for _ in range(2))
    for target, is_kept in (("Ascend910B3", True), ("Ascend910B4", False)):
        with tilenpu.device(target, timing=True):
            *_, again = (program.launch(40, array) for array in (first, second, first))
        assert (from_hbm(again) == 0) is is_kept
