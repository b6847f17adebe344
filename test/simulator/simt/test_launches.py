"""SIMT functions in the vendor's form: an `llvm.func` on pointers, started by `launch_func`."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilenpu

ENTRY = "hivm_regbaseintrins.cconv = #hivm_regbaseintrins.simt_entry<64>"
MODULE = f"""module attributes {{hacc.target = #hacc.target<"Ascend950">}} {{
llvm.func @count(%p: !llvm.ptr<1>) attributes {{{ENTRY}, noinline = false}} {{
  %id = ascend_dpx.thread_id_x
  %q = llvm.getelementptr %p[%id] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, i32
  ascend_dpx.store %q, %id : !llvm.ptr<1>, i32
  llvm.return
}}
func.func @kernel(%x: memref<?xi32, #gm>) attributes {{hacc.entry}} {{
  %one = arith.constant 1 : i64  %four = arith.constant 4 : i64  %many = arith.constant 65 : i64
  %address = memref.extract_aligned_pointer_as_index %x : memref<?xi32, #gm> -> index
  %bits = arith.index_cast %address : index to i64
  %first = llvm.inttoptr %bits : i64 to !llvm.ptr<1>
  %later = llvm.getelementptr %first[5] : (!llvm.ptr<1>) -> !llvm.ptr<1>, i32
  LAUNCH @count threads in (%four, %one, %one) args(%first) : !llvm.ptr<1>
  LAUNCH @count threads in (%four, %one, %one) args(%later) : !llvm.ptr<1>
  return
}} }}""".replace("LAUNCH", "hivm_regbaseintrins.intrins.launch_func")


def launch(program, size):
    x = np.full(size, -1, np.int32)
    with tilenpu.device("Ascend950", check=True):
        program.launch(1, x)
    return x


def test_each_launch_has_its_own_pointers(load):
    assert_array_equal(launch(load(MODULE), 10), [0, 1, 2, 3, -1, 0, 1, 2, 3, -1])


def test_a_pointer_keeps_the_bounds_of_its_memref(load):
    with pytest.raises(tilenpu.DeviceError, match=r"'ascend_dpx\.store'") as caught:
        launch(load(MODULE), 8)
    assert (caught.value.kind, caught.value.line) == ("out-of-bounds", 5)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("llvm.func @count", "llvm.func @other", "there is no 'llvm.func' named 'count'"),
        (f"{ENTRY}, ", "", "to be a 'simt_entry'"),
        ("in (%four", "in (%many", "is for 1 to 64 threads"),
        ("in (%four", "in (%bits", "must be 'arith' constants"),
        ("args(%first) : !llvm.ptr<1>", "args(%one) : i64", "are not of the types of 'count'"),
        ("  llvm.return", "  llvm.br ^end ^end: llvm.return", "must be one block"),
    ],
)
def test_mistakes_in_a_launch(load, old, new, message):
    with pytest.raises(tilenpu.CompileError, match=message):
        launch(load(MODULE.replace(old, new)), 10)
