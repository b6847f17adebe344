"""Scalar forms that the vendor's compiler leaves in finished code for the 950."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilenpu

WORDS = "memref<4xi64, #gm>"
BLOCK = "%id = hivm.hir.get_block_idx -> i64  %i = arith.index_cast %id : i64 to index"


def launch(program, grid=1, *others):
    words = np.zeros(4, np.int64)
    with tilenpu.device(check=True):
        program.launch(grid, words, *others)
    return words


def test_a_counter_on_the_stack(kernel):
    start = "memref.store %a5, %n[] : memref<i64>"
    body = f"""%n = memref.alloca() : memref<i64> {start}
        scf.for %i = %c0 to %c4 step %c1 {{
          %old = memref.load %n[] : memref<i64>  memref.store %old, %x[%i] : {WORDS}
          %new = arith.addi %old, %a2 : i64  memref.store %new, %n[] : memref<i64>
        }}"""
    assert_array_equal(launch(kernel(f"%x: {WORDS}", body)), [5, 7, 9, 11])
    with pytest.raises(tilenpu.DeviceError, match="uninitialised"):
        launch(kernel(f"%x: {WORDS}", body.replace(start, "")))
    with pytest.raises(tilenpu.CompileError, match="unless it is one scalar"):
        launch(kernel(f"%x: {WORDS}", "%n = memref.alloca() : memref<2xi64>"))


def test_a_constant_table_is_bounded_and_read_only(kernel):
    def program(line):
        table = f'memref.global "private" constant @table : {WORDS} = dense<[3, 1, 4, 1]>'
        body = f"{BLOCK} %t = memref.get_global @table : {WORDS} {line}"
        return kernel(f"%x: {WORDS}", body, types=table)

    copy = program(f"%v = memref.load %t[%i] : {WORDS}  memref.store %v, %x[%i] : {WORDS}")
    # Unchecked, since the blocks store into one cache line.
    words = np.zeros(4, np.int64)
    copy.launch(4, words)
    assert_array_equal(words, [3, 1, 4, 1])
    with pytest.raises(tilenpu.DeviceError, match="reads @table at offset 4"):
        copy.launch(5, words)
    with pytest.raises(tilenpu.DeviceError, match="@table, which is read-only"):
        launch(program(f"memref.store %id, %t[%i] : {WORDS}"))


def test_a_block_that_skips_a_lock_passes_it_on(kernel):
    lock = "lock_var(%lock : memref<1xi64, #gm>)"
    body = f"""{BLOCK} %takes = arith.cmpi ne, %id, %a1 : i64
        scf.if %takes {{
          hivm.hir.sync_block_lock {lock}
          memref.store %id, %x[%c0] : {WORDS}
          hivm.hir.sync_block_unlock {lock}
        }}
        hivm.hir.free_lock_var {lock}"""
    turn = np.zeros(1, np.int64)
    assert launch(kernel(f"%x: {WORDS}, %lock: memref<1xi64, #gm>", body), 4, turn)[0] == 3
    assert turn[0] == 4


def test_several_addresses_mean_the_first_outside_a_loop(kernel):
    near = "memref<4xi64, #ub>"
    cast = f"%u = hivm.hir.pointer_cast(%a0, %a64) : {near}"
    body = f"""{cast} %t = hivm.hir.pointer_cast(%a0) : {near}  memref.store %a7, %u[%c0] : {near}
        %v = memref.load %t[%c0] : {near}  memref.store %v, %x[%c0] : {WORDS}"""
    assert launch(kernel(f"%x: {WORDS}", body))[0] == 7
    with pytest.raises(tilenpu.CompileError, match="more than one address in a loop"):
        launch(kernel(f"%x: {WORDS}", f"scf.for %i = %c0 to %c2 step %c1 {{ {cast} }}"))
