"""Lanes 8 to 15 of %t are never written. They may be computed on, but must not matter."""

import numpy as np
import pytest

import tilenpu

TYPES = """
!tile = memref<16xf32, #ub>  !half = memref<8xf32, #ub>  !mask = memref<16xi1, #ub>
!one = memref<1xf32, #ub>  !array = memref<16xf32, #gm>  !short = memref<8xf32, #gm>
""".replace("\n", " ")
SETUP = (
    "%t = hivm.hir.pointer_cast(%a0) : !tile  %low = hivm.hir.pointer_cast(%a0) : !half",
    "%u = hivm.hir.pointer_cast(%a256) : !tile  %sum = hivm.hir.pointer_cast(%a1024) : !one",
    "%valid = hivm.hir.pointer_cast(%a512) : !mask  %m = hivm.hir.pointer_cast(%a544) : !mask",
    "%eight = arith.constant 8.0 : f32",
    "hivm.hir.vbrc ins(%eight : f32) outs(%low : !half)",
    "hivm.hir.varange strides[%c1] outs(%u : !tile)",
    "hivm.hir.vcmp ins(%u, %eight : !tile, f32) outs(%valid : !mask) compare_mode = <lt>",
)
STORE = "hivm.hir.store ins(%t : !tile) outs(%y : !array)"
BARRIER = " hivm.hir.pipe_barrier[<PIPE_ALL>]\n"


@pytest.fixture
def report(kernel):
    """What the checker says about the lines, or None."""

    def run(*lines):
        program = kernel("%y: !array, %z: !short", BARRIER.join([*SETUP, *lines]), types=TYPES)
        try:
            with tilenpu.device(check=True):
                program.launch(1, np.zeros(16, np.float32), np.zeros(8, np.float32))
        except tilenpu.DeviceError as error:
            return f"{error.kind}: {error.message}"
        return None

    return run


def test_padding_is_computed_on_but_not_stored(report):
    exp = "hivm.hir.vexp ins(%t : !tile) outs(%t : !tile)"
    assert report(exp, "hivm.hir.store ins(%low : !half) outs(%z : !short)") is None
    assert report(exp, STORE).startswith(
        "uninitialized: 'hivm.hir.store' writes 8 uninitialised elements to argument 0,"
        " the first at offset 8"
    )


def test_a_select_drops_the_lanes_that_it_does_not_choose(report):
    select = "hivm.hir.vsel ins(%valid, {} : !mask, !tile, !tile) outs(%t : !tile)"
    assert report(select.format("%t, %u"), STORE) is None
    assert "writes 8 uninitialised" in report(select.format("%u, %t"), STORE)


@pytest.mark.parametrize(("op", "expected"), [("vand", None), ("vor", "uninitialized")])
def test_a_false_mask_settles_an_and(report, op, expected):
    said = report(
        "hivm.hir.vcmp ins(%t, %eight : !tile, f32) outs(%m : !mask)",
        f"hivm.hir.{op} ins(%m, %valid : !mask, !mask) outs(%m : !mask)",
        "hivm.hir.vsel ins(%m, %eight, %u : !mask, f32, !tile) outs(%t : !tile)",
        STORE,
    )
    assert (said and said.partition(":")[0]) == expected


def test_a_reduction_spreads_it_through_a_scalar(report):
    lines = (
        "%total = memref.load %sum[%c0] : !one",
        "%twice = arith.addf %total, %total : f32",
        "hivm.hir.vadd ins(%u, %twice : !tile, f32) outs(%t : !tile)",
        STORE,
    )
    reduce = "hivm.hir.vreduce <sum> ins({}) outs(%sum : !one) reduce_dims = [0]"
    assert report(reduce.format("%low : !half"), *lines) is None
    assert "writes 16 uninitialised" in report(reduce.format("%t : !tile"), *lines)


def test_it_moves_with_the_data(report):
    flip = "hivm.hir.vflip ins(%t : !tile) outs(%u : !tile) flip_axis = 0"
    assert "the first at offset 0" in report(flip, STORE.replace("%t", "%u"))


def test_a_scalar_loop_may_compute_on_padding(report):
    loop = """scf.for %i = %c0 to %c16 step %c1 {
      %v = memref.load %t[%i] : !tile
      %w = arith.mulf %v, %v : f32
      memref.store %w, %t[%i] : !tile
    }"""
    assert report(loop, "hivm.hir.store ins(%low : !half) outs(%z : !short)") is None
    assert "writes 8 uninitialised" in report(loop, STORE)


def test_a_loop_carries_it(report):
    loop = """%total = scf.for %i = %c0 to {} step %c1 iter_args(%so_far = %eight) -> f32 {{
      %v = memref.load %t[%i] : !tile
      %next = arith.addf %so_far, %v : f32
      scf.yield %next : f32
    }}
    memref.store %total, %y[%c2] : !array"""
    assert report(loop.format("%c8")) is None
    assert "1 uninitialised element to argument 0 at offset 2" in report(loop.format("%c9"))


@pytest.mark.parametrize(
    ("use", "message"),
    [
        ("scf.if %big { }", "the condition of 'scf.if'"),
        ("scf.for %j = %c0 to %i step %c1 { }", "a bound of 'scf.for'"),
        ("scf.while : () -> () { scf.condition(%big) } do { scf.yield }", "of 'scf.while'"),
        ("%w = memref.load %y[%i] : !array", "the address of 'memref.load'"),
        ('cf.assert %small, "no"', "an assertion"),
        (
            "%at = arith.extui %big : i1 to i64  %p = hivm.hir.pointer_cast(%at) : !tile"
            " hivm.hir.vbrc ins(%eight : f32) outs(%p : !tile)",
            "an address of 'hivm.hir.vbrc'",
        ),
    ],
)
def test_branches_and_addresses(report, use, message):
    decide = """%v = memref.load %t[{}] : !tile
    %big = arith.cmpf ogt, %v, %eight : f32
    %small = arith.cmpf ule, %v, %eight : f32
    %i = arith.index_castui %big : i1 to index"""
    assert report(decide.format("%c7"), use) is None
    assert f"{message} depends on uninitialised data" in report(decide.format("%c8"), use)


def test_a_scalar_mask_settles_an_and_and_a_select(report):
    loop = """scf.for %i = %c0 to %c16 step %c1 {{
      %v = memref.load %t[%i] : !tile
      %on = arith.cmpi slt, %i, {} : index
      %big = arith.cmpf ogt, %v, %eight : f32
      %both = arith.andi %big, %on : i1
      scf.if %both {{ }}
      %kept = arith.select %on, %v, %eight : f32
      memref.store %kept, %y[%i] : !array
    }}"""
    assert report(loop.format("%c8")) is None
    assert "the condition of 'scf.if'" in report(loop.format("%c9"))


@pytest.mark.parametrize(("rows", "fine"), [(8, True), (9, False)])
def test_it_passes_through_the_cube_and_the_workspace_row_by_row(mixed, rows, fine):
    program = mixed(
        "%space: memref<?xi8, #gm> {hacc.arg_type = #hacc.arg_type<workspace>},"
        " %a: memref<8x16xf16, #gm>, %b: memref<16x16xf16, #gm>, %y: !rows",
        BARRIER.join(
            [
                "%left = hivm.hir.pointer_cast(%a0) : !l1",
                "%right = hivm.hir.pointer_cast(%a512) : !l1",
                "%sums = hivm.hir.pointer_cast(%a0) : !l0c  %true = arith.constant true",
                "hivm.hir.nd2nz {dst_continuous} ins(%a : memref<8x16xf16, #gm>) outs(%left : !l1)",
                "hivm.hir.nd2nz {dst_continuous} ins(%b : memref<16x16xf16, #gm>)"
                " outs(%right : !l1)",
                "hivm.hir.mmadL1 ins(%left, %right, %true, %c16, %c16, %c16"
                " : !l1, !l1, i1, index, index, index) outs(%sums : !l0c)",
                "%all = memref.view %space[%c0][] : memref<?xi8, #gm> to memref<16x16xf32, #gm>",
                "hivm.hir.fixpipe {enable_nz2nd} ins(%sums : !l0c)"
                " outs(%all : memref<16x16xf32, #gm>)",
                "hivm.hir.sync_block_set[<CUBE>, <PIPE_FIX>, <PIPE_S>] flag = 0",
            ]
        ),
        BARRIER.join(
            [
                "hivm.hir.sync_block_wait[<VECTOR>, <PIPE_FIX>, <PIPE_S>] flag = 0",
                "%some = memref.view %space[%c0][] : memref<?xi8, #gm> to !rows",
                "%tile = hivm.hir.pointer_cast(%a0) : !tile",
                "hivm.hir.load ins(%some : !rows) outs(%tile : !tile)",
                "hivm.hir.store ins(%tile : !tile) outs(%y : !rows)",
            ]
        ),
        f"!rows = memref<{rows}x16xf32, #gm>  !tile = memref<{rows}x16xf32, #ub>"
        " !l1 = memref<1x1x16x16xf16, #l1>  !l0c = memref<1x1x16x16xf32, #l0c>",
        workspace=1024,
    )
    args = np.ones(128, np.float16), np.ones(256, np.float16), np.zeros(rows * 16, np.float32)
    with tilenpu.device(check=True):
        if fine:
            program.launch(1, *args)
            assert (args[2] == 16).all()
        else:
            with pytest.raises(tilenpu.DeviceError, match=r"16 uninitialised .* offset 128"):
                program.launch(1, *args)
