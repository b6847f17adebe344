"""Divergence, memory, and what threads do together."""

import numpy as np
import pytest

import tilenpu

INTS = "memref<?xi32, #gm>"
SHARED = "memref<128xi32, #ub>"
STORE = f"memref.store %r, %out[%ti] : {INTS}"
T = np.arange(128, dtype=np.int32)


@pytest.fixture
def results(simt, run):
    """What each thread leaves in `%r`."""

    def of(body, threads=128, **options):
        out = np.full(threads, -99, np.int32)
        run(simt({"out": INTS}, f"{body}\n{STORE}", threads, **options), out)
        return out

    return of


def test_each_thread_takes_its_own_way_through_a_loop(results):
    body = """
    %start = arith.addi %t, %i1 : i32
    %last, %r = scf.while (%n = %start, %count = %i0) : (i32, i32) -> (i32, i32) {
      %more = arith.cmpi ne, %n, %i1 : i32
      scf.condition(%more) %n, %count : i32, i32
    } do { ^bb0(%n: i32, %count: i32):
      %odd = arith.trunci %n : i32 to i1
      %next = scf.if %odd -> i32 {
        %triple = arith.muli %n, %i3 : i32
        %up = arith.addi %triple, %i1 : i32
        scf.yield %up : i32
      } else {
        %down = arith.shrui %n, %i1 : i32
        scf.yield %down : i32
      }
      %more = arith.addi %count, %i1 : i32
      scf.yield %next, %more : i32, i32
    }"""

    def collatz(n):
        return 0 if n == 1 else 1 + collatz(3 * n + 1 if n % 2 else n // 2)

    assert results(body, 77).tolist() == [collatz(n + 1) for n in range(77)]


def test_carried_values_swap_in_a_loop_of_each_threads_own_length(results):
    body = """
    %r, %other = scf.for %k = %i0 to %lane step %i1
        iter_args(%a = %i0, %b = %i1) -> (i32, i32) : i32 {
      %sum = func.call @add(%a, %b) : (i32, i32) -> i32
      scf.yield %sum, %a : i32, i32
    }"""
    add = """func.func private @add(%a: i32, %b: i32) -> i32 {
      %0 = llvm.add %a, %b : i32
      return %0 : i32
    }"""
    fibonacci = [0, 1]
    while len(fibonacci) < 32:
        fibonacci.append(sum(fibonacci[-2:]))
    assert results(body, others=add).tolist() == fibonacci * 4


@pytest.mark.parametrize(
    ("op", "operands", "expected"),
    [
        ("up", "%i0, %i0, %i3", np.where(T % 32 >= 3, T - 3, T)),
        ("up", "%i24, %i0, %i3", np.where(T % 8 >= 3, T - 3, T)),
        ("down", "%i0, %i31, %i3", np.where(T % 32 < 29, T + 3, T)),
        ("bfly", "%i0, %i31, %i5", T ^ 5),
        ("idx", "%i16, %i31, %warp", T // 16 * 16 + T // 32),
    ],
)
def test_shuffles(results, op, operands, expected):
    body = f"%r = ascend_dpx.shfl.{op} %t, {operands} : (i32, i32, i32, i32) -> i32"
    np.testing.assert_array_equal(results(body), expected)


def test_a_vote_counts_only_the_active_lanes(results):
    body = """
    %third = arith.remui %t, %i3 : i32
    %votes = arith.cmpi eq, %third, %i0 : i32
    %r = scf.if %votes -> i32 {
      %bit = arith.shli %i1, %lane : i32
      %ballot = ascend_dpx.reduce.add %bit : (i32) -> i32
      scf.yield %ballot : i32
    } else {
      %highest = ascend_dpx.reduce.umax %t : (i32) -> i32
      scf.yield %highest : i32
    }"""
    votes = T % 3 == 0
    ballots = np.packbits(votes, bitorder="little").view(np.int32)
    highest = np.where(votes, 0, T).reshape(4, 32).max(1)
    np.testing.assert_array_equal(
        results(body), np.where(votes, ballots[T // 32], highest[T // 32])
    )


def test_ids_in_a_block_and_a_grid_of_three_axes(simt, run):
    rows = "memref<2x3x2x3x5xi32, #gm>"
    ids = ("block_idx_x", "block_idx_y", "thread_id_z", "thread_id_y", "grid_dim_y", "block_dim_x")
    body = " ".join(
        f"%{n}_ = ascend_dpx.{n} %{n} = arith.index_cast %{n}_ : i32 to index" for n in ids
    )
    body += f"""
    %r = arith.muli %grid_dim_y_, %block_dim_x_ : i32
    memref.store %r, %out[%block_idx_x, %block_idx_y, %thread_id_z, %thread_id_y, %ti] : {rows}"""
    out = np.zeros((2, 3, 2, 3, 5), np.int32)
    run(simt({"out": rows}, body, "5, 3, 2"), out, grid=(2, 3))
    assert (out == 15).all()


def test_warps_meet_at_different_barriers(results):
    body = f"""
    %low = arith.cmpi ult, %t, %i64 : i32
    scf.if %low {{
      memref.store %t, %s[%ti] : {SHARED}
      ascend_dpx.sync_threads
    }} else {{
      memref.store %lane, %s[%ti] : {SHARED}
      ascend_dpx.sync_threads
    }}
    %mirror = arith.subi %c127, %ti : index
    %r = memref.load %s[%mirror] : {SHARED}"""
    np.testing.assert_array_equal(
        results(body, shared={"s": SHARED}), np.where(T < 64, T, T % 32)[::-1]
    )


def test_a_warp_waits_for_one_on_the_other_side_of_a_branch(results):
    body = f"""
    memref.store %i0, %s[%ti] : {SHARED}
    ascend_dpx.sync_threads
    %waits = arith.cmpi ne, %t, %i127 : i32
    %early = arith.cmpi ult, %t, %i96 : i32
    %r = scf.if %early -> i32 {{
      scf.while : () -> () {{
        %flag = memref.load %s[%c0] : {SHARED}
        %unset = arith.cmpi eq, %flag, %i0 : i32
        scf.condition(%unset)
      }} do {{ scf.yield }}
      %message = memref.load %s[%c1] : {SHARED}
      scf.yield %message : i32
    }} else {{
      scf.if %waits {{}} else {{
        memref.store %i42, %s[%c1] : {SHARED}
        %old = memref.atomic_rmw assign %i1, %s[%c0] : (i32, {SHARED}) -> i32
      }}
      scf.yield %t : i32
    }}"""
    np.testing.assert_array_equal(results(body, shared={"s": SHARED}), np.where(T < 96, 42, T))


def pointer(memref):
    return f"""
    %{memref}_index = memref.extract_aligned_pointer_as_index %{memref} : {INTS} -> index
    %{memref}_bits = arith.index_cast %{memref}_index : index to i64
    %{memref}_ptr = llvm.inttoptr %{memref}_bits : i64 to !llvm.ptr<1>"""


def test_a_lock_in_gm_serves_every_warp_of_every_block(simt, run):
    body = f"""{pointer("lock")}
    %first = arith.cmpi eq, %lane, %i0 : i32
    scf.if %first {{
      scf.while : () -> () {{
        %old = ascend_dpx.atomic_cas %lock_ptr, %i0, %i1 : (!llvm.ptr<1>, i32, i32) -> i32
        %taken = arith.cmpi ne, %old, %i0 : i32
        scf.condition(%taken)
      }} do {{ scf.yield }}
      %count = memref.load %out[%c0] : {INTS}
      %more = arith.addi %count, %i1 : i32
      memref.store %more, %out[%c0] : {INTS}
      %was = ascend_dpx.atomic_exchange %lock_ptr, %i0 : (!llvm.ptr<1>, i32) -> i32
    }}"""
    lock, out = np.zeros((2, 1), np.int32)
    run(simt({"lock": INTS, "out": INTS}, body), lock, out, grid=5)
    assert (lock, out) == (0, 20)


def test_atomics_give_old_values_in_the_order_of_threads(simt, run):
    body = f"""{pointer("cells")}
    %p = llvm.getelementptr %cells_ptr[1] : (!llvm.ptr<1>) -> !llvm.ptr<1>, i32
    %wrapped = ascend_dpx.atomic_inc %p, %i9 : (!llvm.ptr<1>, i32) -> i32
    %minus = arith.subi %i5, %t : i32
    %a = memref.atomic_rmw maxu %minus, %cells[%c2] : (i32, {INTS}) -> i32
    %b = memref.atomic_rmw mins %minus, %cells[%c3] : (i32, {INTS}) -> i32
    %r = memref.generic_atomic_rmw %cells[%c0] : {INTS} {{ ^bb0(%old: i32):
      %new = arith.addi %old, %t : i32
      memref.atomic_yield %new : i32
    }}
    {STORE}"""
    cells, out = np.zeros(4, np.int32), np.zeros(128, np.int32)
    run(simt({"cells": INTS, "out": INTS}, body), cells, out)
    assert cells.tolist() == [T.sum(), 128 % 10, -1, -122]
    np.testing.assert_array_equal(out, np.cumsum(T) - T)


def test_masked_pointers_touch_nothing_outside(simt, run):
    body = f"""{pointer("x")} {pointer("out")}
    %from = llvm.getelementptr %x_ptr[%t] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, i32
    %to = llvm.getelementptr %out_ptr[%t] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, i32
    %reads = arith.cmpi slt, %t, %i40 : i32
    %writes = arith.cmpi slt, %t, %i50 : i32
    %v = ascend_dpx.load %from, %reads, %i7 : (!llvm.ptr<1>, i1, i32) -> i32
    ascend_dpx.store %to, %v, %writes : !llvm.ptr<1>, i32"""
    out = np.zeros(50, np.int32)
    run(simt({"x": INTS, "out": INTS}, body), T[:40].copy(), out)
    assert out.tolist() == [*range(40), *[7] * 10]


def test_each_thread_has_its_own_view_and_stack(simt, run):
    matrix, row = "memref<128x4xi32, #gm>", "memref<4xi32, strided<[1], offset: ?>, #gm>"
    body = f"""
    %row = memref.subview %x[%ti, 0] [1, 4] [1, 1] : {matrix} to {row}
    %own = memref.alloca() : memref<4xi32>
    scf.for %k = %c0 to %c4 step %c1 {{
      %v = memref.load %row[%k] : {row}
      memref.store %v, %own[%k] : memref<4xi32>
    }}
    %pick = arith.remui %ti, %c4 : index
    %r = memref.load %own[%pick] : memref<4xi32>
    {STORE}"""
    x, out = np.arange(512, dtype=np.int32).reshape(128, 4), np.zeros(128, np.int32)
    run(simt({"x": matrix, "out": INTS}, body), x, out)
    np.testing.assert_array_equal(out, x[T, T % 4])


def test_threads_print_in_order(simt, capsys):
    body = """
    %few = arith.cmpi ult, %lane, %i1 : i32
    scf.if %few {
      hivm.hir.debug {debugtype = "print", hex = false, prefix = " w: "} %warp : i32
    }"""
    simt({}, body, 64).launch(1)
    assert capsys.readouterr().out == "pid (0, 0, 0) idx (0) w: 0\npid (0, 0, 0) idx (32) w: 1\n"


def test_scattered_loads_take_longer_than_coalesced_ones(simt):
    body = f"%at = arith.muli %ti, %stride : index %r = memref.load %x[%at] : {INTS} {STORE}"
    program = simt({"x": INTS, "out": INTS, "stride": "index"}, body, 2048)
    x, out = np.zeros(2048 * 32, np.int32), np.zeros(2048, np.int32)
    with tilenpu.device("Ascend950", timing=True):
        near, far = (program.launch(1, x, out, stride) for stride in (1, 32))
    assert far.cycles > 2 * near.cycles
    assert "threads that wait for global memory" in " ".join(far.report().split())


def test_a_kernel_may_itself_be_the_simt_function(load, run):
    program = load(f"""module attributes {{hacc.target = #hacc.target<"Ascend950PR_9589">}} {{
    func.func @squares(%out: {INTS}) attributes {{hacc.entry, nvvm.reqntid = array<i32: 128>}} {{
      %t = ascend_dpx.thread_id_x
      %ti = arith.index_cast %t : i32 to index
      %r = arith.muli %t, %t : i32
      {STORE}
      hivm.hir.pipe_barrier[<PIPE_ALL>]
      return
    }} }}""")
    out = np.zeros(128, np.int32)
    run(program, out)
    np.testing.assert_array_equal(out, T * T)
