"""Links and signals in the timing model, streams, and the traces of a node."""

import json
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import triton
import triton.language as tl

import tilenpu
import tilenpu.language as dl
from tilenpu._simulator.node.segment import Segment

TILE, PROGRAMS = 8192, 8


@triton.jit(do_not_specialize=["first", "peers", "repeats"])
def push(inbox, first, peers, repeats, N: tl.constexpr):
    lanes = tl.arange(0, N)
    for turn in range(repeats):
        peer = (dl.rank() + first + tl.program_id(0) % peers) % dl.num_ranks()
        at = ((dl.rank() * tl.num_programs(0) + tl.program_id(0)) * repeats + turn) * N
        tl.store(dl.symm_at(inbox, peer) + at + lanes, lanes)


def pushed(rank, inbox, first=1, peers=1, repeats=8):
    push[(PROGRAMS,)](inbox, first, peers, repeats, TILE)


def inbox_of(rank):
    return rank.zeros(rank.size * PROGRAMS * 8 * TILE, np.int32)


@triton.jit(do_not_specialize=["rank"])
def signal(signals, rank):
    dl.notify(signals, rank)


@triton.jit
def await_signal(signals):
    dl.wait(signals, 1)


def microseconds(node):
    return [[launch.microseconds for launch in device.launches] for device in node.devices]


def test_each_link_carries_28_gigabytes_a_second_and_a_chips_own_memory_needs_none():
    def main(rank):
        inbox = inbox_of(rank)
        for first, peers in [(1, 1), (1, 2), (0, 1)]:
            pushed(rank, inbox, first, peers)
            rank.barrier()

    node = tilenpu.node(3, timing=True)
    node.run(main)
    one, two, own = microseconds(node)[0]
    wire = PROGRAMS * 8 * TILE * 4 / 28e3
    assert wire < one < wire + 6
    assert wire / 2 < two < wire / 2 + 6
    assert own < wire / 4
    report = node.launches[0].report()
    assert "the bandwidth of a link" in report
    assert "2.1 MB sent and 0 B fetched" in report


def relay(rank, delays):
    """Each rank waits for the one before it, works, and signals the next."""
    inbox, signals = inbox_of(rank), rank.zeros(1, np.int64)
    time.sleep(delays[rank.index])
    if rank.index:
        await_signal[(1,)](signals)
    pushed(rank, inbox)
    if rank.index + 1 < rank.size:
        signal[(1,)](signals, rank.index + 1)


def test_a_wait_lasts_until_its_signal_arrives_however_the_hosts_are_timed():
    times = []
    for delays in [(0, 0, 0), (0.05, 0, 0), (0, 0.05, 0.1)]:
        node = tilenpu.node(3, timing=True, check=bool(times))
        node.run(relay, delays)
        times.append(microseconds(node))
    first, second, third = times[0]
    assert times == [times[0]] * 3
    assert second[0] == pytest.approx(sum(first), abs=1)
    assert third[0] == pytest.approx(sum(second), abs=1)


@triton.jit
def ping_pong(signals, rounds):
    for round in range(1, rounds + 1):
        if dl.rank() == tl.program_id(0):
            dl.notify(signals + 8, 1 - dl.rank(), round)
            dl.wait(signals, 1, waitValue=round)
        elif dl.rank() == 1 - tl.program_id(0):
            dl.wait(signals + 8, 1, waitValue=round)
            dl.notify(signals, 1 - dl.rank(), round)


def test_round_trips_add_up_between_any_programs():
    def main(rank):
        for rounds in (10, 20, 30):
            ping_pong[(2,)](rank.zeros(16, np.int64), rounds)

    node = tilenpu.node(2, timing=True)
    node.run(main)
    ten, twenty, thirty = microseconds(node)[0]
    assert twenty - ten == pytest.approx(thirty - twenty, rel=0.01)
    assert twenty - ten > 4


@triton.jit
def count_tiles(inbox, counts, rounds, N: tl.constexpr):
    """Each round waits for other programs of all ranks, so not all its times are known at once."""
    program, lanes = tl.program_id(0), tl.arange(0, N)
    for round in range(rounds):
        tile = round * tl.num_programs(0) + program
        owner = tile % dl.num_ranks()
        tl.atomic_add(dl.symm_at(inbox, owner) + tile * N + lanes, lanes)
        dl.notify(counts + 8 * tile, owner, 1, "add")
        if tile > 0 and (tile - 1) % dl.num_ranks() == dl.rank():
            dl.wait(counts + 8 * (tile - 1), 1, waitValue=dl.num_ranks())


def test_times_are_repeatable_where_programs_wait_for_one_another():
    def times():
        node = tilenpu.node(4, timing=True)
        node.run(
            lambda rank: count_tiles[(7,)](inbox_of(rank), rank.zeros(8 * 70, np.int64), 10, TILE)
        )
        return microseconds(node)

    first = times()
    assert all(times() == first for _ in range(5))


@triton.jit
def ask(signals):
    dl.notify(signals, 1)
    dl.wait(signals, 1)


def test_a_launch_that_waits_for_a_later_launch_of_another_rank_ends():
    def main(rank):
        signals = rank.zeros(1, np.int64)
        if rank.index:
            await_signal[(1,)](signals)
            signal[(1,)](signals, 0)
        else:
            ask[(1,)](signals)

    node = tilenpu.node(2, timing=True)
    node.run(main)
    [asked], answered = microseconds(node)
    assert asked == pytest.approx(sum(answered), abs=1)


def test_a_timed_rank_does_not_wait_for_the_times_of_an_untimed_one():
    def main(rank):
        signals = rank.zeros(1, np.int64)
        with tilenpu.device(timing=rank.index == 0) as device:
            signal[(1,)](signals, 0) if rank.index else await_signal[(1,)](signals)
        return device.launches

    assert tilenpu.node(2).run(main)[0][0].microseconds < 5


def test_kernels_on_two_streams_can_wait_for_each_other_and_overlap():
    def main(rank):
        inbox, signals = inbox_of(rank), rank.zeros(1, np.int64)
        waiter, worker = rank.stream(), rank.stream()
        waiter.enqueue(await_signal[(1,)], signals)
        worker.enqueue(pushed, rank, inbox)
        worker.enqueue(signal[(1,)], signals, rank.index)
        return waiter.record().microseconds, worker.record().microseconds

    node = tilenpu.node(2, timing=True, check=True)
    for (waited, worked), own in zip(node.run(main), microseconds(node), strict=True):
        assert waited == pytest.approx(worked, abs=1)
        assert sum(own) == pytest.approx(2 * worked, abs=1)


def test_an_event_orders_two_streams():
    def main(rank, waits):
        inbox, first, second = inbox_of(rank), rank.stream(), rank.stream()
        first.enqueue(pushed, rank, inbox)
        if waits:
            second.wait(first.record())
        second.enqueue(pushed, rank, inbox)
        return second.record().microseconds

    node = tilenpu.node(1, timing=True, check=True)
    assert node.run(main, True) == [pytest.approx(sum(microseconds(node)[0]))]
    with pytest.raises(tilenpu.DeviceError, match=r"after the write by stream \d of rank 0"):
        node.run(main, False)


def test_a_stream_that_nothing_signals_is_a_deadlock():
    def main(rank):
        rank.stream().enqueue(await_signal[(1,)], rank.zeros(1, np.int64))

    with pytest.raises(tilenpu.DeviceError, match="stream 1 of rank 0: waits for the signal"):
        tilenpu.node(1).run(main)


def test_an_error_on_a_stream_is_raised_by_the_node():
    with pytest.raises(ZeroDivisionError):
        tilenpu.node(2).run(lambda rank: rank.stream().enqueue(divmod, 1, rank.index))
    with pytest.raises(tilenpu.Error, match="at most 3 streams"):
        tilenpu.node(1).run(lambda rank: [rank.stream() for _ in range(4)])


def test_a_rank_benchmarks_its_own_launches():
    def main(rank):
        inbox = inbox_of(rank)

        def work():
            rank.barrier()
            pushed(rank, inbox)
            rank.barrier()

        return triton.testing.do_bench(work) * 1000

    wire = PROGRAMS * 8 * TILE * 4 / 28e3
    assert all(wire < each < wire + 6 for each in tilenpu.node(2).run(main))


def test_one_trace_and_one_page_show_all_ranks(tmp_path):
    node = tilenpu.node(2, timing=True)
    node.run(relay, (0, 0))
    node.save_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    names = {each["args"]["name"] for each in events if each["ph"] == "M"}
    assert {"rank 0", "rank 1", "rank 0 AIV 0", "rank 1 AIV 7"} <= names
    first, second = (each for each in events if each["name"] == "push")
    assert first["ts"] == 0
    assert second["ts"] > first["dur"]
    assert any(each["name"] == "hivm.hir.store over a link" for each in events)

    node.save_trace(tmp_path / "page.html")
    data = re.search(r'application/json">(.*?)</script>', (tmp_path / "page.html").read_text())
    whole, *others = json.loads(data[1])
    lanes = {core["name"]: core["pipes"]["link"] for core in whole["cores"]}
    assert lanes["rank 0"][-1][1] < lanes["rank 1"][0][0] < whole["cycles"]
    assert "push on rank 1" in [view["name"] for view in others]


def test_ranks_that_are_processes_write_one_trace_and_one_page(tmp_path):
    segment, script = Segment(2), Path(__file__).with_name("Inputs") / "two_processes.py"
    run = [
        Path(sys.executable).with_name("tilenpu-run"),
        script,
        "--trace=t.json",
        "--profile=p.html",
    ]
    ranks = [subprocess.Popen([*run, "--", rank, segment.path], cwd=tmp_path) for rank in "01"]
    assert [rank.wait(120) for rank in ranks] == [0, 0]
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    first, second = (each for each in events if each["name"] == "hand_over")
    assert first["tid"] != second["tid"]
    assert first["dur"] < second["dur"]
    assert "2 launches on a node" in (tmp_path / "p.html").read_text()
