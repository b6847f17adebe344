"""Arrays that are not plain: strided, overlapping, unaligned; and launches that are not alone."""

import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import tilenpu
import tilenpu_dialects

DOUBLE = """func.func @double(%x: {0}, %y: memref<4x8xf32>) {{
  %a = memref.alloc() : memref<4x8xf32>
  hivm.hir.load ins(%x : {0}) outs(%a : memref<4x8xf32>)
  hivm.hir.vadd ins(%a, %a : memref<4x8xf32>, memref<4x8xf32>) outs(%a : memref<4x8xf32>)
  hivm.hir.store ins(%a : memref<4x8xf32>) outs(%y : memref<4x8xf32>)
  return
}}"""


def double(x, layout="", y=None):
    y = np.zeros((4, 8), np.float32) if y is None else y
    tilenpu.compile(DOUBLE.format(f"memref<4x8xf32{layout}>")).launch(1, x, y)
    return y


def numbers(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


VIEWS = {
    "transposed": numbers(8, 4).T,
    "every other": numbers(4, 16)[:, ::2],
    "reversed": numbers(4, 8)[::-1],
    "broadcast": np.broadcast_to(numbers(8), (4, 8)),
    "a tensor": torch.from_numpy(numbers(8, 4)).T,
}


@pytest.mark.parametrize("view", VIEWS)
def test_dynamic_strides_take_any_view(view):
    assert np.array_equal(double(VIEWS[view], ", strided<[?, ?]>"), 2 * VIEWS[view])


@pytest.mark.parametrize("view", VIEWS)
def test_a_row_major_type_refuses_other_views(view):
    with pytest.raises(ValueError, match="argument 0 must be contiguous, as its type says"):
        double(VIEWS[view])


@pytest.mark.parametrize("layout", ["strided<[1, 4]>", "affine_map<(i, j) -> (i + 4 * j)>"])
def test_static_strides_must_be_those_of_the_view(layout):
    assert np.array_equal(double(VIEWS["transposed"], f", {layout}"), 2 * VIEWS["transposed"])
    with pytest.raises(ValueError, match=r"must have the strides \[1, 4\].* \[16, 2\]"):
        double(VIEWS["every other"], f", {layout}")


def test_a_layout_without_strides_is_refused(load):
    layout = "affine_map<(i) -> (i floordiv 2)>"
    with pytest.raises(tilenpu.CompileError, match="has no strides"):
        load(f"func.func @k(%x: memref<4xf32, {layout}>) {{\n return }}").launch(1, numbers(4))


def test_unaligned_elements_are_refused():
    with pytest.raises(ValueError, match="not aligned to their size"):
        double(np.zeros(129, np.uint8)[1:].view(np.float32))


def test_overlapping_arguments():
    both = numbers(5, 8)
    assert np.array_equal(double(both[:4], y=both[1:]), 2 * numbers(4, 8))


def test_a_mapped_file_is_read_but_not_written(tmp_path):
    np.save(tmp_path / "x.npy", numbers(4, 8))
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    assert np.array_equal(double(mapped), 2 * mapped)
    with pytest.raises(tilenpu.DeviceError, match="read-only"):
        double(numbers(4, 8), y=mapped)


def test_threads_compile_and_launch_on_devices_of_their_own():
    def work(pitch):
        x = numbers(4, pitch)[:, :8]
        with tilenpu.device(check=pitch % 2, timing=True) as device:
            return np.array_equal(double(x, f", strided<[{pitch}, 1]>"), 2 * x), len(
                device.launches
            )

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(9, 13))) == [(True, 1)] * 4


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_waits_for_a_thread_that_is_compiling():
    entered, may_leave = threading.Event(), threading.Event()

    def hold_the_context():
        with tilenpu_dialects.context():
            entered.set()
            may_leave.wait(0.2)

    def work():
        assert np.array_equal(double(numbers(4, 8)), 2 * numbers(4, 8))

    holder = threading.Thread(target=hold_the_context)
    holder.start()
    entered.wait()
    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    child.start()
    may_leave.set()
    holder.join()
    child.join(300)
    assert child.exitcode == 0
