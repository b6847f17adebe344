"""What kernels can do between ranks, with the checker on."""

import gc
import os
import signal
import time
import weakref

import numpy as np
import pytest
import triton
import triton.language as tl
from numpy.testing import assert_allclose, assert_array_equal

import tilenpu
import tilenpu.language as dl


def own(array):
    return tilenpu.asarray(np.ascontiguousarray(array))


@triton.jit
def pass_right(x, inbox, signals, y, N: tl.constexpr):
    program, right = tl.program_id(0), (dl.rank() + 1) % dl.num_ranks()
    lanes = program * N + tl.arange(0, N)
    tl.store(dl.symm_at(inbox, right) + lanes, tl.load(x + lanes))
    dl.notify(signals + 16 * program, right, 7)
    token = dl.wait(signals + 16 * program, 1, "gpu", "acquire", waitValue=7)
    tl.store(y + lanes, 2 * tl.load(dl.consume_token(inbox, token) + lanes))


def passed_right(rank, dtype=np.int64, **options):
    x, y = own(np.arange(768, dtype=np.float32) + rank.index), own(np.zeros(768, np.float32))
    inbox, signals = rank.zeros(768, np.float32), rank.zeros(48, dtype)
    pass_right[(3,)](x, inbox, signals, y, 256, **options)
    assert_array_equal(y, 2 * (np.arange(768) + (rank.index - 1) % rank.size))


@pytest.mark.parametrize("ranks", [1, 2, 3, 8])
def test_each_rank_gets_its_neighbours_data(ranks):
    tilenpu.node(ranks, check=True).run(passed_right)


@pytest.mark.parametrize("mode", ["simd", "simt_only", "unstructured_in_simt"])
def test_so_it_does_on_a_950(mode):
    node = tilenpu.node(3, "Ascend950", check=True, timing=True)
    node.run(passed_right, np.int32, compile_mode=mode)
    assert all(launch._profile.estimate.traffic.sent == 3072 for launch in node.launches)


@triton.jit
def sum_at_rank_0(x, total, signals, y, N: tl.constexpr):
    lanes = tl.arange(0, N)
    tl.atomic_add(dl.symm_at(total, 0) + lanes, tl.load(x + tl.program_id(0) * N + lanes))
    dl.notify(signals, 0, 1, "add")
    if dl.rank() == 0 and tl.program_id(0) == 0:
        dl.wait(signals, 1, waitValue=dl.num_ranks() * tl.num_programs(0))
        tl.store(y + lanes, tl.load(total + lanes))


def test_atomics_and_counters_lose_nothing(chip):
    def main(rank):
        x, y = own(np.full((100, 512), rank.index + 1, np.int32)), own(np.zeros(512, np.int32))
        sum_at_rank_0[(100,)](x, rank.zeros(512, np.int32), rank.zeros(1, np.int64), y, 512)
        return y

    assert_array_equal(tilenpu.node(4, chip, check=True, timing=True).run(main)[0], 1000)


@triton.jit
def multiply_then_sum(a, b, partial, c, rounds, N: tl.constexpr):
    lanes = tl.arange(0, N)
    square = lanes[:, None] * N + lanes[None, :]
    for round in range(rounds):
        at = tl.program_id(0) * N * N + square
        tl.store(partial + at, tl.dot(tl.load(a + at), tl.load(b + round * N * N + square)))
        dl.barrier_all()
        # Another program's tile, so that the barrier must order the whole grid.
        theirs = (tl.program_id(0) + 1) % tl.num_programs(0) * N * N + square
        total = tl.load(c + theirs)
        for rank in range(dl.num_ranks()):
            total += tl.load(dl.symm_at(partial, rank) + theirs)
        tl.store(c + theirs, total)
        dl.barrier_all()


def test_a_barrier_orders_the_cube_and_the_vector_cores_of_all_ranks(chip):
    random = np.random.default_rng(0)
    a, b = (random.random(shape).astype(np.float16) for shape in ((3, 5, 32, 32), (2, 32, 32)))

    def main(rank):
        c, partial = own(np.zeros((5, 32, 32), np.float32)), rank.zeros((5, 32, 32), np.float32)
        multiply_then_sum[(5,)](own(a[rank.index]), own(b), partial, c, 2, 32)
        return c

    for c in tilenpu.node(3, chip, check=True, timing=True).run(main):
        assert_allclose(c, a.sum(0, np.float32) @ b.sum(0, np.float32), rtol=1e-5)


@triton.jit
def multiply_theirs(a, signals, c, N: tl.constexpr):
    other, lanes = 1 - dl.rank(), tl.arange(0, N)
    square = lanes[:, None] * N + lanes[None, :]
    tl.store(dl.symm_at(c, other) + square, tl.dot(tl.load(a + square), tl.load(a + square)))
    dl.notify(signals, other)
    dl.wait(signals, 1)
    tl.store(c + N * N + square, tl.dot(tl.load(c + square), tl.load(c + square)))


def test_a_kernel_of_the_cube_alone_signals_and_waits(chip):
    def main(rank):
        c = rank.zeros((2, 32, 32), np.float32)
        a = own(np.full((32, 32), rank.index + 1, np.float32))
        hivm = multiply_theirs[(1,)](a, rank.zeros(1, np.int64), c, 32).asm["hivm"]
        assert "module_core_type<AIC>" in hivm
        return c[1, 0, 0]

    assert tilenpu.node(2, chip, check=True).run(main) == [32 * 128**2, 32 * 32**2]


@triton.jit
def collect(table, signals, y):
    me, ranks = dl.rank(), dl.num_ranks()
    words = tl.load(table).to(tl.pointer_type(tl.int32))
    for rank in range(ranks):
        tl.store(dl.symm_at(words + 16 * me, rank), me * 10 + rank)
        dl.notify(signals + 8 * me, rank)
    dl.wait(signals, ranks)
    for rank in range(ranks):
        tl.store(y + rank, tl.load(words + 16 * rank))


def test_scalars_cross_through_a_stored_address_and_one_wait_takes_several_signals(chip):
    def main(rank):
        words, y = rank.zeros(48, np.int32), own(np.zeros(3, np.int32))
        table = own(np.array([words.data_ptr()]))
        assert "dcci" in collect[(1,)](table, rank.zeros(24, np.int64), y).asm["hivm"]
        return y.tolist()

    assert tilenpu.node(3, chip, check=True).run(main) == [[0, 10, 20], [1, 11, 21], [2, 12, 22]]


@triton.jit
def walk_the_ring(x, y):
    lanes, theirs, total = tl.arange(0, 64), x, tl.zeros((64,), tl.int32)
    for step in range(1, dl.num_ranks()):
        theirs = dl.symm_at(theirs, (dl.rank() + step) % dl.num_ranks())
        total = 10 * total + tl.load(theirs + lanes)
    if dl.rank() == 0:
        theirs = x
    tl.store(y + lanes, 10 * total + tl.load(dl.symm_at(theirs, 1) + lanes))


def test_a_pointer_to_another_rank_passes_through_loops_and_branches(chip):
    def main(rank):
        x, y = rank.zeros(64, np.int32), own(np.zeros(64, np.int32))
        x[:] = rank.index + 1
        rank.barrier()
        walk_the_ring[(1,)](x, y)
        return set(y.tolist())

    assert tilenpu.node(3, chip, check=True).run(main) == [{232}, {312}, {122}]


def test_the_vendors_library_runs_the_rest_of_such_a_kernel():
    pytest.importorskip("ascendnpuir")
    pytest.importorskip("llvmlite")
    with tilenpu.device(check=True, library="vendor"):
        tilenpu.node(2).run(passed_right)


@triton.jit
def poll_by_hand(data, flag, y):
    lanes = tl.arange(0, 64)
    if dl.rank() == 1:
        tl.store(dl.symm_at(data, 0) + lanes, lanes)
        tl.atomic_add(dl.symm_at(flag, 0), 1)
    else:
        while tl.load(flag, volatile=True) == 0:
            pass
        tl.store(y + lanes, tl.load(data + lanes))


def test_a_loop_may_poll_for_another_ranks_atomic():
    def main(rank):
        y, data, flag = own(np.zeros(64, np.int32)), *(rank.zeros(n, np.int32) for n in (64, 1))
        time.sleep(0.05 * rank.index)
        poll_by_hand[(1,)](data, flag, y)
        return y

    assert_array_equal(tilenpu.node(2, check=True).run(main)[0], np.arange(64))


def test_symmetric_memory_is_reused_only_when_every_rank_has_dropped_it():
    def main(rank):
        first = rank.zeros(1000, np.int8)
        first[:], address = 5, first.data_ptr()
        kept = first[10:] if rank.index else None
        del first
        second = rank.zeros(1000, np.int8)
        assert second.data_ptr() != address
        assert kept is None or (kept == 5).all()
        del kept
        gc.collect()
        third = rank.zeros(1000, np.int8)
        return third.data_ptr() == address and not third.any()

    assert tilenpu.node(2).run(main) == [True, True]


def test_a_node_gives_its_memory_back_without_the_garbage_collector():
    node = tilenpu.node(2)
    segment = node.run(lambda rank: weakref.ref(rank._member.segment))[0]
    gc.disable()
    try:
        del node
        assert segment() is None
    finally:
        gc.enable()


def test_a_dtype_of_torch_gives_a_tensor():
    torch = pytest.importorskip("torch")
    for shape in [(2, 3), (0, 3)]:
        [tensor] = tilenpu.node(1).run(lambda rank, shape: rank.zeros(shape, torch.bfloat16), shape)
        assert torch.equal(tensor, torch.zeros(shape, dtype=torch.bfloat16))


def test_a_node_takes_its_settings_from_the_device_and_lists_its_launches_there():
    with tilenpu.device("Ascend910B3", timing=True) as device:
        node = tilenpu.node(2)
        node.run(passed_right)
    assert device.launches == node.launches
    assert "on Ascend910B3" in node.devices[1].launches[0].report()


@triton.autotune([triton.Config({"N": n}) for n in (64, 256)], key=[], restore_value=["y"])
@triton.jit
def add_theirs(x, y, N: tl.constexpr):
    dl.barrier_all()
    for start in range(0, 256, N):
        lanes = start + tl.arange(0, N)
        tl.store(y + lanes, tl.load(y + lanes) + tl.load(dl.symm_at(x, 2 - dl.rank()) + lanes))


def test_ranks_tune_one_kernel_at_once_and_compile_it_once(monkeypatch):
    def main(rank):
        x, y = rank.zeros(256, np.int32), torch.full((256,), 10 * rank.index, dtype=torch.int32)
        x[:] = rank.index
        add_theirs[(1,)](x, y)
        return set(y.tolist())

    torch, compiled = pytest.importorskip("torch"), []
    monkeypatch.setattr(
        triton.knobs.runtime, "jit_post_compile_hook", lambda **_: compiled.append(1)
    )
    assert tilenpu.node(3, check=True).run(main) == [{2}, {11}, {20}]
    assert len(compiled) == 2


def test_the_first_error_stops_all_ranks_and_the_node_runs_again():
    def main(rank):
        if rank.index == 2:
            raise KeyError("mine")
        rank.barrier()

    node = tilenpu.node(3, check=True)
    with pytest.raises(KeyError, match="mine"):
        node.run(main)
    node.run(passed_right)


def test_an_interrupt_ends_the_waits():
    ended = []

    def main(rank):
        if rank.index:
            os.kill(os.getpid(), signal.SIGINT)
            while not ended:
                time.sleep(0.01)
            return
        try:
            rank.barrier()
        except tilenpu.DeviceError as error:
            ended.append(error.message)

    with pytest.raises(KeyboardInterrupt):
        tilenpu.node(2).run(main)
    while not ended:
        time.sleep(0.01)
    assert ended == ["the node was interrupted"]


@pytest.mark.parametrize("ranks", [0, 9, 2.0])
def test_a_node_has_one_to_eight_ranks(ranks):
    with pytest.raises(tilenpu.Error, match="a node has 1 to 8 ranks"):
        tilenpu.node(ranks)


def test_a_kernel_that_communicates_needs_a_node():
    x = own(np.zeros(768, np.float32))
    with pytest.raises(tilenpu.Error, match="the kernel 'pass_right' needs a node of chips"):
        pass_right[(3,)](x, x.copy(), own(np.zeros(48, np.int64)), x.copy(), 256)


def test_the_debugger_and_the_emitter_refuse_it():
    def main(rank):
        arrays = own(np.full(768, np.nan, np.float32)), rank.zeros(768, np.float32)
        arrays += rank.zeros(48, np.int64), own(np.zeros(768, np.float32))
        with pytest.raises(tilenpu.UnsupportedError, match=r"hivm\.hir\.custom"):
            pass_right.warmup(*arrays, 256, grid=(3,)).asm["ascendc"]
        with tilenpu.device(trap=True):
            pass_right[(3,)](*arrays, 256)

    with pytest.raises(tilenpu.UnsupportedError, match="cannot be run twice"):
        tilenpu.node(2).run(main)


def test_ranks_must_agree_on_an_allocation():
    with pytest.raises(tilenpu.ArgumentError) as caught:
        tilenpu.node(2).run(lambda rank: rank.zeros(4 + rank.index, np.int8))
    assert "[4] int8" in caught.value.message
    assert "[5] int8" in caught.value.message
    assert str(caught.value).count("rank.zeros(4 + rank.index") == 2


def test_too_much_symmetric_memory_is_refused():
    with pytest.raises(MemoryError, match="does not fit the 2 GiB"):
        tilenpu.node(2).run(lambda rank: rank.zeros(1 << 30, np.float32))


@triton.jit
def misuse(x, WAY: tl.constexpr):
    if WAY == "tile":
        dl.symm_at(x + tl.arange(0, 4), 0)
    elif WAY == "float":
        dl.notify(x.to(tl.pointer_type(tl.float32)), 0)
    elif WAY == "rank":
        dl.notify(x, 0.5)
    elif WAY == "axis":
        dl.rank(1)
    else:
        dl.notify(x, 0, sig_op=WAY)


@pytest.mark.parametrize(
    ("way", "message"),
    [
        ("tile", "this takes a single pointer"),
        ("float", "a signal is an integer of 32 or 64 bits, not fp32"),
        ("rank", "the rank must be a single integer"),
        ("axis", "a node has one axis"),
        ("max", "sig_op must be 'set' or 'add', not 'max'"),
    ],
)
def test_a_wrong_operand_is_named(way, message):
    with pytest.raises(triton.CompilationError, match=message):
        misuse[(1,)](own(np.zeros(4, np.int64)), way)
