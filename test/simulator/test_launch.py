import multiprocessing
import signal
import threading

import numpy as np
import pytest
import torch
import triton
import triton.language as tl

import tilenpu


@pytest.fixture
def poke(kernel):
    """x[at + block] = value"""
    return kernel(
        '%x: memref<?xi32, #gm> {tile.name = "x"}, %at: i64, %value: i32',
        """%block = hivm.hir.get_block_idx -> i64
        %sum = arith.addi %block, %at : i64
        %i = arith.index_cast %sum : i64 to index
        memref.store %value, %x[%i] : memref<?xi32, #gm>""",
    )


def zeros(count=4):
    return np.zeros(count, np.int32)


@pytest.mark.parametrize(
    ("grid", "args", "error", "message"),
    [
        (1, [zeros()], TypeError, r"takes 3 arguments \(x: i32 array, i64, i32\), but got 1"),
        (1, [np.zeros(4), 0, 0], TypeError, "argument 'x' must have the dtype int32, not float64"),
        (1, [zeros().astype(">i4"), 0, 0], TypeError, "must have the dtype int32, not >i4"),
        (1, [[1, 2], 0, 0], TypeError, "argument 'x' must be an array of i32, not list"),
        (1, [zeros(), 0.5, 0], TypeError, r"argument 1 must be an integer \(i64\), not float"),
        (1, [zeros(), 0, 2**32], ValueError, "argument 2 is 4294967296, which does not fit in i32"),
        (1, [torch.zeros(4, dtype=torch.int32, device="meta"), 0, 0], ValueError, "device 'meta'"),
        ((1, 1, 1, 1), [zeros(), 0, 0], ValueError, "one to three sizes"),
        (-1, [zeros(), 0, 0], ValueError, "none negative"),
        (1.5, [zeros(), 0, 0], TypeError, "one to three integers"),
        ((2**16, 2**16), [zeros(), 0, 0], ValueError, "more than 2147483647 programs"),
    ],
)
def test_bad_arguments(poke, grid, args, error, message):
    with pytest.raises(error, match=message) as caught:
        poke.launch(grid, *args)
    assert caught.value.line == 1


def test_an_empty_grid_does_nothing(poke):
    x = zeros()
    assert poke.launch((3, 0), x, 0, 1).blocks == 0
    assert not x.any()


def test_out_of_bounds_names_the_lowest_failing_program_and_leaves_the_device_usable(poke):
    x = zeros(5000)
    with tilenpu.device() as device:
        with pytest.raises(tilenpu.DeviceError) as caught:
            poke.launch((100, 100), x, 0, 1)
        poke.launch(1, x, 0, 2)
    error = caught.value
    assert (error.kind, error.block, error.line) == ("out-of-bounds", 5000, 5)
    assert error.message == (
        "'memref.store' writes argument 'x' at offset 5000, but its storage has offsets 0 to 4999"
        " (program id (50, 0, 0))"
    )
    assert x[0] == 2
    assert [launch.name for launch in device.launches] == ["test"]


@pytest.mark.parametrize("make", [zeros, lambda n: torch.zeros(n, dtype=torch.int32)])
def test_a_view_is_bounded_by_its_storage(poke, make):
    storage = make(10)
    poke.launch(1, storage[4:8:2], -4, 1)
    poke.launch(1, storage[4:8:2], 5, 2)
    assert storage.tolist() == [1, *[0] * 8, 2]
    with pytest.raises(tilenpu.DeviceError, match="offset 6, but its storage has offsets -4 to 5"):
        poke.launch(1, storage[4:8:2], 6, 3)


def test_a_read_only_array_is_not_written(poke):
    x = zeros()
    x.flags.writeable = False
    with pytest.raises(tilenpu.DeviceError, match="writes argument 'x', which is read-only"):
        poke.launch(1, x, 0, 1)
    assert not x.any()


def test_signless_integers_take_unsigned_arrays_and_values(poke):
    x = np.zeros(1, np.uint32)
    poke.launch(1, x, 0, 2**32 - 1)
    assert x == 2**32 - 1


def test_a_reinterpreted_tensor(poke):
    x = torch.zeros(1)
    poke.launch(1, triton.reinterpret(x, tl.uint32), 0, 0x3F800000)
    assert x == 1


def test_asarray_does_not_copy():
    x = zeros()
    view = tilenpu.asarray(x[1:])
    assert view.data_ptr() == x.ctypes.data + 4
    with pytest.raises(TypeError, match="not list"):
        tilenpu.asarray([1])


def test_an_integer_address_reaches_only_live_registered_memory(kernel, poke):
    program = kernel(
        "%address: i64, %value: i32",
        """%x = hivm.hir.pointer_cast(%address) : memref<1xi32, #gm>
        memref.store %value, %x[%c0] : memref<1xi32, #gm>""",
    )
    x = zeros()
    address = x.ctypes.data
    with pytest.raises(tilenpu.DeviceError, match="which is not in device memory"):
        program.launch(1, address, 1)
    tilenpu.asarray(x)
    program.launch(1, address + 4, 1)
    poke.launch(1, address, 2, 2)
    assert x.tolist() == [0, 1, 2, 0]
    del x
    with pytest.raises(tilenpu.DeviceError, match="which is not in device memory"):
        program.launch(1, address, 1)
    with pytest.raises(tilenpu.DeviceError, match="at address 0x0,"):
        poke.launch(1, None, 0, 1)


def test_three_last_integers_may_be_the_grid(kernel):
    program = kernel(
        "%out: memref<1xi32, #gm>, %x: i32, %y: i32, %z: i32",
        "memref.store %y, %out[%c0] : memref<1xi32, #gm>",
    )
    out = zeros(1)
    program.launch((1, 5), out)
    assert out == 5
    program.launch((1, 5), out, 7, 8, 9)
    assert out == 8


@pytest.mark.parametrize("blocks", [1, 100])
def test_a_signal_stops_an_endless_loop(kernel, poke, blocks):
    program = kernel(
        "%forever: i1", "scf.while : () -> () { scf.condition(%forever) } do { scf.yield }"
    )
    program.launch(1, False)
    threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        program.launch(blocks, True)
    x = zeros()
    poke.launch(4, x, 0, 1)
    assert x.all()


def test_launches_from_several_threads(poke):
    arrays = [zeros(5000) for _ in range(4)]
    threads = [threading.Thread(target=poke.launch, args=(5000, x, 0, 1)) for x in arrays]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert np.all(arrays)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_can_launch(poke):
    def launch():
        x = zeros(20_000)
        poke.launch(20_000, x, 0, 1)
        assert x.all()

    launch()
    child = multiprocessing.get_context("fork").Process(target=launch)
    child.start()
    child.join()
    assert child.exitcode == 0


def test_the_environment_chooses_outside_a_device_block(kernel, monkeypatch):
    program = kernel("", "hivm.hir.set_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID0>]")
    monkeypatch.setenv("TILENPU_CHECK", "1")
    with tilenpu.device():
        program.launch(1)
    with pytest.raises(tilenpu.DeviceError, match="left set"):
        program.launch(1)


def test_a_program_for_another_family_is_refused(poke):
    with tilenpu.device("Ascend950"), pytest.raises(tilenpu.CompileError, match="compiled for"):
        poke.launch(1, zeros(), 0, 1)


def test_a_kernel_cannot_call_the_host(load):
    text = """func.func private @abort()
    func.func @test() {
      func.call @abort() : () -> ()
      return
    }"""
    with pytest.raises(tilenpu.CompileError, match=r"func\.call") as error:
        load(text).launch(1)
    assert error.value.line == 3
