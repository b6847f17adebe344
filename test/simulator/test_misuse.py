"""Misaligned operands and misused flags. A plain run lets them pass."""

import numpy as np
import pytest

import tilenpu

SET = "hivm.hir.set_flag[<PIPE_V>, <PIPE_MTE3>, %id]"
WAIT = SET.replace("set_", "wait_")
CUBE_SETS = "hivm.hir.sync_block_set[<CUBE>, <PIPE_FIX>, <PIPE_S>] flag = %id"
VECTOR_WAITS = "hivm.hir.sync_block_wait[<VECTOR>, <PIPE_FIX>, <PIPE_S>] flag = %id"


def report(program, *args):
    """What the checker says, or None."""
    program.launch(1, *args)
    try:
        with tilenpu.device(check=True):
            program.launch(1, *args)
    except tilenpu.DeviceError as error:
        return f"{error.kind}: {error.message}"
    return None


def repeat(times, line):
    return f"scf.for %i = %c0 to %c{times} step %c1 {{ {line} }}"


@pytest.mark.parametrize(
    ("op", "address", "offset", "byte"),
    [
        ("hivm.hir.vbrc ins(%one : f32) outs(%part : !part)", 32, 8, None),
        ("hivm.hir.vbrc ins(%one : f32) outs(%part : !part)", 32, 1, 36),
        ("hivm.hir.load ins(%x : memref<8xf32, #gm>) outs(%part : !part)", 32, 1, None),
        ("hivm.hir.load ins(%x : memref<8xf32, #gm>) outs(%part : !part)", 4, 0, 4),
        ("memref.store %one, %part[%c0] : !part", 4, 1, None),
    ],
)
def test_alignment(kernel, op, address, offset, byte):
    program = kernel(
        "%x: memref<8xf32, #gm>, %one: f32, %address: i64, %offset: index",
        f"""%tile = hivm.hir.pointer_cast(%address) : memref<16xf32, #ub>
        %part = memref.subview %tile[%offset] [8] [1] : memref<16xf32, #ub> to !part
        {op}""",
        types="!part = memref<8xf32, strided<[1], offset: ?>, #ub>",
    )
    said = report(program, np.zeros(8, np.float32), 1.0, address, offset)
    if byte is None:
        assert said is None
    else:
        assert said.startswith("misaligned")
        assert f"writes UB from byte {byte}, which is not a multiple of 32" in said


@pytest.mark.parametrize(
    ("lines", "event", "message"),
    [
        ([SET, WAIT, SET, WAIT], 7, None),
        ([WAIT, SET], 0, None),
        ([SET, SET, WAIT, WAIT], 1, "<EVENT_ID1>] is set twice with no wait between"),
        ([SET, WAIT, SET], 2, "<EVENT_ID2>] is left set when the kernel ends"),
        ([SET, WAIT], 8, "event id 8 is out of range: the chip has 0 to 7"),
        ([SET, WAIT], -1, "event id -1 is out of range"),
    ],
)
def test_flags(kernel, lines, event, message):
    said = report(kernel("%id: i64", "\n".join(lines)), event)
    assert said is None if message is None else said.startswith("flag-misuse") and message in said


@pytest.mark.parametrize(
    ("sets", "waits", "flag", "message"),
    [
        (15, 15, 15, None),
        (16, 16, 0, "cross-core flag 0 of AIV 0 overflows"),
        (2, 1, 3, "cross-core flag 3 is left set"),
        (1, 1, 16, "cross-core flag 16 is out of range: the chip has 0 to 15"),
    ],
)
def test_cross_core_flags(mixed, sets, waits, flag, message):
    said = report(mixed("%id: i64", repeat(sets, CUBE_SETS), repeat(waits, VECTOR_WAITS)), flag)
    assert said is None if message is None else said.startswith("flag-misuse") and message in said
