"""Worlds that go wrong. Their ranks are forked, which spares each the import of torch."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from datetime import timedelta
from pathlib import Path

import pytest
import shmem
import torch
import torch.distributed as dist
import triton
import triton_dist.language as dl

from tilenpu.compat._distributed import rendezvous

FORK = multiprocessing.get_context("fork")


@pytest.fixture
def start(tmp_path):
    def start(rank, size=2, backend="hccl", **options):
        path = f"file://{tmp_path}/store"
        dist.init_process_group(backend, path, rank=rank, world_size=size, **options)

    return start


def outcomes(work, ranks=2):
    """What each rank returns or raises. None for one that ends otherwise."""
    queue = FORK.SimpleQueue()

    def run(rank):
        try:
            queue.put((rank, work(rank)))
        except (Exception, KeyboardInterrupt) as error:
            queue.put((rank, f"{type(error).__name__}: {error}"))
            sys.exit(1)

    processes, results = [FORK.Process(target=run, args=[rank]) for rank in range(ranks)], {}
    for process in processes:
        process.start()
    for process in processes:
        process.join(120)
        process.kill()
    while not queue.empty():
        results.update([queue.get()])
    return [results.get(rank) for rank in range(ranks)]


def kill():
    os.kill(os.getpid(), signal.SIGKILL)


def after_a_while(action):
    threading.Timer(0.3, action).start()


@triton.jit
def await_signal(flag):
    dl.wait(flag, 1, "gpu", "acquire", waitValue=1)


def in_collective(flag):
    dist.all_reduce(torch.ones(1, device="npu"))


def in_receive(flag):
    dist.recv(torch.ones(1, device="npu"), 0)


def in_kernel(flag):
    await_signal[(1,)](flag)


@pytest.mark.parametrize("wait", [in_collective, in_receive, in_kernel])
@pytest.mark.parametrize(
    ("end", "reported"), [(kill, "has died"), (sys.exit, "has ended"), (lambda: 1 / 0, "has ended")]
)
def test_a_rank_that_ends(start, wait, end, reported):
    def work(rank):
        start(rank)
        flag = shmem.aclshmem_create_tensor([1], torch.int32)
        wait(flag) if rank else end()

    error = outcomes(work)[1]
    assert error.startswith("DeviceError")
    assert "rank 0" in error
    assert reported in error


def test_a_rank_that_dies_while_the_world_starts(start):
    def work(rank):
        if rank == 1:
            meet = rendezvous.meet
            rendezvous.meet = lambda *args: (after_a_while(kill), meet(*args))
        start(rank, 3)

    error, _ = outcomes(work)
    assert "rank 1 has died" in error or "rank 1 has ended before" in error


def test_a_rank_that_never_comes(start):
    [error] = outcomes(lambda rank: start(rank, timeout=timedelta(seconds=0.3)), 1)
    assert "the ranks [1] have not come" in error


def test_a_rank_may_finish_before_the_others(start):
    def work(rank):
        start(rank, 3)
        pair = dist.new_group([1, 2])
        if rank:
            time.sleep(0.3 * rank)
            dist.barrier(pair)
        return "done"

    assert outcomes(work, 3) == ["done"] * 3


@pytest.mark.parametrize("wait", [in_collective, in_kernel])
def test_ctrl_c(start, wait):
    interrupted = FORK.Event()

    def work(rank):
        start(rank)
        flag = shmem.aclshmem_create_tensor([1], torch.int32)
        if rank == 0:
            return interrupted.wait(100)
        await_signal[(1,)](flag.fill_(1))  # compiles it
        try:
            after_a_while(lambda: os.kill(os.getpid(), signal.SIGINT))
            return wait(flag.zero_())
        finally:
            interrupted.set()

    assert outcomes(work) == [True, "KeyboardInterrupt: "]


def test_the_shared_memory_has_no_name(start):
    def work(rank):
        start(rank)
        maps = Path("/proc/self/maps").read_text().splitlines()
        return {line.split(None, 5)[5] for line in maps if " rw-s " in line}

    before = Path("/proc/self/maps").read_text()
    for shared in outcomes(work):
        assert "/memfd:tilenpu (deleted)" in shared
        assert all(name.endswith("(deleted)") or name in before for name in shared)


def test_worlds_that_cannot_be(start):
    assert "at most 8 chips, not 9" in outcomes(lambda rank: start(rank, 9), 1)[0]
    for error in outcomes(lambda rank: start(rank, 2 + rank)):
        assert "starts a world of" in error


def test_ranks_on_two_hosts(start):
    def work(rank):
        rendezvous._system = lambda: [rank]
        start(rank)

    assert all("all ranks on one host" in error for error in outcomes(work))


def test_a_second_world_on_one_store(tmp_path):
    def work(rank):
        store, sums = dist.FileStore(str(tmp_path / "store")), []
        for value in (1.0, 5.0):
            dist.init_process_group("hccl", store=store, rank=rank, world_size=2)
            dist.all_reduce(x := torch.tensor(value).to(rank))
            sums.append((x.item(), x.device.index))
            dist.destroy_process_group()
        return sums, shmem.my_pe()

    assert outcomes(work) == [([(2, rank), (10, rank)], rank) for rank in range(2)]


def test_subgroups_of_a_world_of_gloo(start):
    def work(rank):
        start(rank, 3, "gloo")
        x = torch.tensor(10.0**rank, device="npu")
        for ranks in ([1, 2], [0, 1]):
            group = dist.new_group(ranks, backend="hccl")
            if rank in ranks:
                dist.all_reduce(x, group=group)
        dist.barrier()
        return x.item()

    assert outcomes(work, 3) == [111, 111, 110]
