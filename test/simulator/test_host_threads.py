"""A checked launch does the same on one host thread as on many."""

import numpy as np
import pytest

import tilenpu
from tilenpu._simulator import launcher

BLOCKS = 200
# Each block idles, so that more threads start, and then counts in a cache line of its own.
COUNT = """
%block = hivm.hir.get_block_idx -> i64
%own = arith.index_cast %block : i64 to index
scf.for %i = %c0 to %c2000 step %c1 {}
%old = memref.load %counts[%own] : !array
%new = arith.addi %old, %a1 : i64
memref.store %new, %counts[%own] : !array
%late = arith.cmpi uge, %block, %a150 : i64
"""


@pytest.fixture
def launch(kernel, monkeypatch):
    """Returns the counts, and the report if there is one."""

    def run(late, threads):
        monkeypatch.setattr(launcher, "_host_threads", lambda: threads)
        types = f"!array = memref<{BLOCKS}xi64, strided<[8]>, #gm>"
        body = f"{COUNT} scf.if %late {{ {late} }}"
        program = kernel("%counts: !array, %shared: !array", body, types=types)
        counts, shared = np.zeros((2, 8 * BLOCKS), np.int64)[:, ::8]
        counts[:] = np.arange(BLOCKS)
        try:
            with tilenpu.device(check=True):
                program.launch(BLOCKS, counts, shared)
        except tilenpu.DeviceError as error:
            return list(counts - np.arange(BLOCKS)), str(error)
        return list(counts - np.arange(BLOCKS)), None

    return run


def test_independent_blocks_run_once(launch):
    assert launch("memref.store %block, %shared[%own] : !array", threads=4) == ([1] * BLOCKS, None)


def test_blocks_that_write_the_same_value_run_once(launch):
    assert launch("memref.store %a7, %shared[%c0] : !array", threads=4) == ([1] * BLOCKS, None)


def test_what_they_print_is_printed_once(launch, capsys):
    say = 'hivm.hir.debug {debugtype = "print", hex = false, prefix = "late"} %block : i64'
    launch(f"{say} memref.store %a7, %shared[%c0] : !array", threads=4)
    assert capsys.readouterr().out.count("late") == 50


@pytest.mark.parametrize(
    ("late", "block"),
    [
        ("memref.store %block, %shared[%c0] : !array", 151),
        ("%other = memref.load %counts[%c160] : !array", 160),
        ("memref.store %block, %shared[%c999] : !array", 150),
    ],
)
def test_a_fault_leaves_the_same_report_and_memory(launch, late, block):
    counts, report = launch(late, threads=1)
    assert f"block {block}:" in report
    assert counts[:block] == [1] * block
    assert launch(late, threads=4) == (counts, report)
