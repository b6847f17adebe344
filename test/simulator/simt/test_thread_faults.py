"""Each fault of a SIMT function beside its correct twin. Bodies start on line 2."""

import numpy as np
import pytest

import tilenpu

INTS = "memref<?xi32, #gm>"
SHARED = "memref<128xi32, #ub>"
BARRIER = "ascend_dpx.sync_threads"
STORE = f"memref.store %r, %out[%ti] : {INTS}"


def zeros(count=128):
    return np.zeros(count, np.int32)


def line_of(diagnostic):
    return diagnostic.trace[0].line


def exchange(memref, type, partner, between):
    return f"""memref.store %t, %{memref}[%ti] : {type}
    {between}
    %other = arith.xori %ti, %c{partner} : index %r = memref.load %{memref}[%other] : {type}
    {STORE}"""


@pytest.mark.parametrize(("memref", "type", "memory"), [("s", SHARED, "UB"), ("x", INTS, "x")])
def test_reading_another_threads_write_needs_a_barrier(simt, run, fault, memref, type, memory):
    def program(between):
        return simt(
            {"x": INTS, "out": INTS}, exchange(memref, type, 64, between), shared={"s": SHARED}
        )

    run(program(BARRIER), zeros(), zeros())
    error = fault(program(""), zeros(), zeros())
    assert (error.kind, line_of(error), line_of(error.notes[0])) == ("race", 4, 2)
    assert "read after write of bytes [256, 260) of " in error.message
    assert ("of UB" in error.message) == (memory == "UB")
    assert error.message.count("in thread 0") == error.notes[0].message.count("in thread 64") == 1


def test_a_shuffle_orders_only_its_own_warp(simt, run, fault):
    def program(partner):
        meet = "%0 = ascend_dpx.shfl.idx %t, %i0, %i31, %i0 : (i32, i32, i32, i32) -> i32"
        return simt({"out": INTS}, exchange("s", SHARED, partner, meet), shared={"s": SHARED})

    run(program(1), zeros())
    assert fault(program(32), zeros()).kind == "race"


@pytest.mark.parametrize("writer", [0, 50, 127])
def test_overwriting_what_all_threads_read_needs_a_barrier(simt, run, fault, writer):
    def program(between):
        body = f"""%r = memref.load %x[%c0] : {INTS} {between}
        %chosen = arith.cmpi eq, %t, %i{writer} : i32
        scf.if %chosen {{ memref.store %i9, %x[%c0] : {INTS} }} {STORE}"""
        return simt({"x": INTS, "out": INTS}, body)

    run(program(BARRIER), zeros(), zeros())
    assert "write after read" in fault(program(""), zeros(), zeros()).message


def test_threads_may_write_one_element_only_if_they_agree(simt, run, fault):
    def program(value):
        return simt({"out": INTS}, f"memref.store {value}, %out[%c0] : {INTS}")

    run(program("%i7"), zeros())
    assert "in thread 32" in fault(program("%warp"), zeros()).message


def test_an_atomic_races_with_a_plain_access(simt, run, fault):
    def program(between):
        body = f"""%old = memref.atomic_rmw addi %i1, %x[%c0] : (i32, {INTS}) -> i32
        {between} %r = memref.load %x[%c0] : {INTS} {STORE}"""
        return simt({"x": INTS, "out": INTS}, body)

    run(program(BARRIER), zeros(), zeros())
    assert fault(program(""), zeros(), zeros()).kind == "race"


def test_threads_race_with_other_programs(simt, fault):
    program = simt({"out": INTS}, f"%r = ascend_dpx.block_idx_x {STORE}")
    error = fault(program, zeros(), grid=2)
    assert (error.kind, line_of(error)) == ("race", 2)
    assert "program id (1, 0, 0)" in error.message


def test_threads_race_with_another_pipe(simt, run, fault):
    def program(flags):
        load = f"hivm.hir.load ins(%x : memref<128xi32, #gm>) outs(%s : {SHARED}) {flags}"
        body = f"%r = memref.load %s[%ti] : {SHARED} {STORE}"
        return simt(
            {"x": "memref<128xi32, #gm>", "out": INTS}, body, shared={"s": SHARED}, before=load
        )

    flag = "[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]"
    run(program(f"hivm.hir.set_flag{flag} hivm.hir.wait_flag{flag}"), zeros(), zeros())
    error = fault(program(""), zeros(), zeros())
    assert (error.kind, line_of(error)) == ("race", 2)
    assert "pipe MTE2" in error.notes[0].message


HALF_WRITTEN = f"""%low = arith.cmpi ult, %t, %i64 : i32
scf.if %low {{ memref.store %t, %s[%ti] : {SHARED} }} %v = memref.load %s[%ti] : {SHARED}
"""


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (f"%r = arith.addi %v, %i1 : i32 {STORE}", "at offset 64 in thread 64"),
        ("%0 = arith.trunci %v : i32 to i1 scf.if %0 {}", "the condition of 'scf.if'"),
        (
            f"%0 = arith.index_cast %v : i32 to index memref.store %t, %out[%0] : {INTS}",
            "the address of 'memref.store' depends on uninitialised data in threads 64 to 127",
        ),
        (
            "%0 = arith.cmpi eq, %t, %i127 : i32 %1 = arith.select %0, %v, %t : i32 "
            f"%r = ascend_dpx.shfl.bfly %1, %i0, %i31, %i1 : (i32, i32, i32, i32) -> i32 {STORE}",
            "in thread 126",
        ),
    ],
)
def test_uninitialised_shared_memory_is_followed_to_its_use(simt, fault, use, message):
    error = fault(simt({"out": INTS}, HALF_WRITTEN + use, shared={"s": SHARED}), zeros())
    assert (error.kind, line_of(error), line_of(error.notes[0])) == ("uninitialized", 4, 3)
    assert message in error.message


def test_uninitialised_data_may_be_dropped(simt, run):
    body = f"{HALF_WRITTEN} %r = arith.select %low, %v, %i5 : i32 {STORE}"
    out = zeros()
    run(simt({"out": INTS}, body, shared={"s": SHARED}), out)
    assert out.tolist() == [*range(64), *[5] * 64]


@pytest.mark.parametrize(("bound", "absent"), [(64, "threads 64 to 127"), (127, "thread 127")])
def test_a_barrier_that_some_threads_never_reach(simt, fault, bound, absent):
    body = f"%some = arith.cmpi ult, %t, %i{bound} : i32\nscf.if %some {{ {BARRIER} }}"
    error = fault(simt({}, body), check=False)
    assert (error.kind, line_of(error)) == ("deadlock", 3)
    assert f"never reached by {absent}" in error.message


@pytest.mark.parametrize(("memref", "type"), [("s", SHARED), ("x", INTS)])
def test_a_wait_that_nothing_ends(simt, fault, memref, type):
    body = f"""memref.store %i0, %s[%ti] : {SHARED} {BARRIER}
    scf.while : () -> () {{
      %flag = memref.load %{memref}[%c0] : {type}
      %unset = arith.cmpi eq, %flag, %i0 : i32
      scf.condition(%unset)
    }} do {{ scf.yield }}"""
    error = fault(simt({"x": INTS}, body, shared={"s": SHARED}), zeros(), check=False, grid=2)
    assert (error.kind, line_of(error)) == ("deadlock", 3)


@pytest.mark.parametrize(
    ("access", "message"),
    [
        (
            f"memref.store %t, %out[%ti] : {INTS}",
            "at offset 100, but its storage has offsets 0 to 99, in thread 100",
        ),
        (f"%0 = arith.muli %ti, %ti : index %1 = memref.load %out[%0] : {INTS}", "in thread 10"),
        (
            f"%0 = arith.addi %ti, %c1 : index memref.store %t, %s[%0] : {SHARED}",
            "writes bytes [512, 516) of UB in thread 127, but its buffer has bytes [0, 512)",
        ),
        (
            "%0 = memref.alloca() : memref<4xi32> memref.store %t, %0[%ti] : memref<4xi32>",
            "of its stack in thread 4",
        ),
    ],
)
def test_bounds_are_always_checked(simt, fault, access, message):
    error = fault(simt({"out": INTS}, access, shared={"s": SHARED}), zeros(100), check=False)
    assert (error.kind, line_of(error)) == ("out-of-bounds", 2)
    assert message in error.message


def test_an_assertion_names_its_threads(simt, fault):
    body = '%holds = arith.cmpi ne, %lane, %i3 : i32 cf.assert %holds, "lane 3"'
    error = fault(simt({}, body, 64), check=False)
    assert (error.kind, line_of(error)) == ("assertion", 2)
    assert "lane 3 in threads 3, 35" in error.message


def test_an_element_is_aligned(simt, fault):
    body = """%p = llvm.inttoptr %l2 : i64 to !llvm.ptr<3>
    ascend_dpx.store %p, %t : !llvm.ptr<3>, i32"""
    assert fault(simt({}, body, 1)).kind == "misaligned"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threads": 2049}, "of 1 to 2048 threads"),
        ({"shared": {"s": "memref<221185xi8, #ub>"}}, "the last 32768 are its data cache"),
        ({"body": "hivm.hir.pipe_barrier[<PIPE_V>]"}, "in a SIMT function"),
        ({"body": "func.call @threads() : () -> ()"}, "recursively"),
        ({"body": "%0 = arith.constant 1 : i128"}, "no register for the type i128"),
        ({"body": "%0 = llvm.inttoptr %l0 : i64 to !llvm.ptr"}, "unless the address space is 1"),
        ({"body": "%0 = memref.alloca() : memref<99999xi8>"}, "bytes of stack"),
    ],
)
def test_refused_functions(simt, options, message):
    with pytest.raises(tilenpu.CompileError, match=message):
        simt({}, **{"body": ""} | options).launch(1)


def test_shared_memory_comes_from_the_kernel():
    shared = "memref<1xi32, #hivm.address_space<ub>>"
    source = f"""func.func private @threads() attributes {{hivm.vf_mode = #hivm.vf_mode<SIMT>}} {{
      %s = memref.alloc() : {shared}
      %first = arith.constant 0 : index
      %t = ascend_dpx.thread_id_x
      memref.store %t, %s[%first] : {shared}
      %r = memref.load %s[%first] : {shared}
      hivm.hir.debug {{debugtype = "print", hex = false, prefix = ""}} %r : i32
      return
    }}
    func.func @kernel() attributes {{hacc.entry}} {{ call @threads() : () -> () return }}"""
    with pytest.raises(tilenpu.CompileError, match="in the kernel, and pass it"):
        tilenpu.compile(source, target="Ascend950").launch(1)
