"""Waiting: what must make progress does, and what cannot is reported, with the checker off."""

import threading

import numpy as np
import pytest

import tilenpu

WORD = "!word = memref<1xi64, #gm>"
GRID_BARRIER = """
%old = memref.atomic_rmw addi %a1, %arrived[%c0] : (i64, !word) -> i64
%all = hivm.hir.get_block_num -> i64
scf.while : () -> () {
  %now = memref.load %arrived[%c0] : !word
  %waiting = arith.cmpi slt, %now, %all : i64
  scf.condition(%waiting)
} do {
  scf.yield
}"""
POLLING_WITH_ATOMICS = GRID_BARRIER.replace(
    "%now = memref.load %arrived[%c0] : !word",
    """hivm.hir.pipe_barrier[<PIPE_ALL>]
    %now = memref.atomic_rmw addi %a0, %arrived[%c0] : (i64, !word) -> i64""",
)
LONG_BODY = POLLING_WITH_ATOMICS.replace(
    "hivm.hir.pipe_barrier[<PIPE_ALL>]", "hivm.hir.pipe_barrier[<PIPE_ALL>]\n" * 100
)
ALL_VECTORS = """
hivm.hir.sync_block_set[<VECTOR>, <PIPE_MTE3>, <PIPE_S>] flag = 3
    sync_instr_mode = <INTER_BLOCK_SYNCHRONIZATION>
hivm.hir.sync_block_wait[<VECTOR>, <PIPE_MTE3>, <PIPE_S>] flag = 3"""


def deadlock_of(program, *args):
    with pytest.raises(tilenpu.DeviceError) as caught:
        program.launch(*args)
    assert caught.value.kind == "deadlock"
    return caught.value


def test_a_wait_before_its_set_holds_only_its_own_pipe(kernel):
    program = kernel(
        "%y: memref<8xf32, #gm>, %value: f32",
        """%tile = hivm.hir.pointer_cast(%a0) : !tile
        hivm.hir.wait_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID0>]
        hivm.hir.store ins(%tile : !tile) outs(%y : memref<8xf32, #gm>)
        hivm.hir.vbrc ins(%value : f32) outs(%tile : !tile)
        hivm.hir.set_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID0>]""",
        types="!tile = memref<8xf32, #ub>",
    )
    for check in (False, True):
        y = np.zeros(8, np.float32)
        with tilenpu.device(check=check):
            program.launch(1, y, 2.5)
        assert (y == 2.5).all()


def test_a_wait_before_its_set_stops_the_scalar_pipe(kernel):
    program = kernel(
        "",
        """hivm.hir.wait_flag[<PIPE_V>, <PIPE_S>, <EVENT_ID2>]
        hivm.hir.set_flag[<PIPE_V>, <PIPE_S>, <EVENT_ID2>]""",
    )
    error = deadlock_of(program, 1)
    assert error.line == 2
    assert "pipe S waits for flag [<PIPE_V>, <PIPE_S>, <EVENT_ID2>]" in error.message


def test_pipes_that_wait_for_each_other(kernel):
    program = kernel(
        "",
        """hivm.hir.wait_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID0>]
        hivm.hir.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
        hivm.hir.wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
        hivm.hir.set_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID0>]""",
    )
    error = deadlock_of(program, 1)
    assert (error.line, [note.trace[0].line for note in error.notes]) == (2, [4])


@pytest.mark.parametrize(
    "barrier",
    [GRID_BARRIER, POLLING_WITH_ATOMICS, LONG_BODY, ALL_VECTORS],
    ids=["loads", "atomics", "long-body", "flags"],
)
def test_a_grid_barrier_needs_every_block_to_be_resident(kernel, barrier):
    program = kernel("%arrived: !word", barrier, types=WORD)
    program.launch(48, np.zeros(1, np.int64))
    error = deadlock_of(program, 49, np.zeros(1, np.int64))
    assert "(AIV 0, AIV 1, AIV 2, AIV 3 and 44 more)" in error.message
    assert "the grid has 49 programs, but only 48 run at once" in str(error)
    with tilenpu.device("Ascend910B4"):
        deadlock_of(program, 41, np.zeros(1, np.int64))


def test_a_long_loop_that_reads_memory_is_not_a_deadlock(kernel):
    """Its only state is in UB."""
    program = kernel(
        "%limit: !word",
        """%count = hivm.hir.pointer_cast(%a0) : memref<1xi64, #ub>
        memref.store %a0, %count[%c0] : memref<1xi64, #ub>
        scf.while : () -> () {
          %last = memref.load %limit[%c0] : !word
          %n = memref.load %count[%c0] : memref<1xi64, #ub>
          %next = arith.addi %n, %a1 : i64
          memref.store %next, %count[%c0] : memref<1xi64, #ub>
          %more = arith.cmpi slt, %next, %last : i64
          scf.condition(%more)
        } do {
          scf.yield
        }""",
        types=WORD,
    )
    assert program.launch(2, np.int64([5000])).blocks == 2


def test_a_lone_program_may_wait_for_the_host(kernel):
    arrived = np.int64([-5])
    program = kernel("%arrived: !word", GRID_BARRIER, types=WORD)
    program.launch(1, np.int64([0]))
    threading.Timer(0.05, arrived.fill, [9]).start()
    program.launch(1, arrived)
    assert arrived >= 9


@pytest.mark.parametrize("sub_blocks", [1, 2])
def test_the_cube_waits_for_all_of_its_vector_cores(mixed, sub_blocks):
    program = mixed(
        "",
        "hivm.hir.sync_block_wait[<CUBE>, <PIPE_MTE3>, <PIPE_S>] flag = 1",
        """%sub = hivm.hir.get_sub_block_idx -> i64
        %first = arith.cmpi eq, %sub, %a0 : i64
        scf.if %first {
          hivm.hir.sync_block_set[<VECTOR>, <PIPE_MTE3>, <PIPE_S>] flag = 1
        }""",
        sub_blocks=sub_blocks,
    )
    if sub_blocks == 1:
        assert program.launch(30).name == "test"
    else:
        assert deadlock_of(program, 1).message == "pipe S waits for cross-core flag 1 (AIC 0)"


def test_blocks_pass_a_lock_in_order(kernel):
    program = kernel(
        "%lock: !word, %hash: !word",
        """hivm.hir.sync_block_lock lock_var(%lock : !word)
        %block = hivm.hir.get_block_idx -> i64
        %old = memref.load %hash[%c0] : !word
        %scaled = arith.muli %old, %a3 : i64
        %new = arith.addi %scaled, %block : i64
        memref.store %new, %hash[%c0] : !word
        hivm.hir.sync_block_unlock lock_var(%lock : !word)""",
        types=WORD,
    )
    expected = sum(block * 3 ** (199 - block) for block in range(200)) % 2**64
    for check in (False, True):
        result = np.zeros(1, np.uint64)
        with tilenpu.device(check=check):
            program.launch(200, np.int64([0]), result)
        assert result == expected
    assert "its turn at the lock" in deadlock_of(program, 2, np.int64([7]), result).message
