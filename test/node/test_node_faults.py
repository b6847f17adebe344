"""What the checker, and the node itself, report across ranks."""

import itertools
import random
import threading

import numpy as np
import pytest
import triton
import triton.language as tl

import tilenpu
import tilenpu.language as dl


def failure(main, ranks=2, chip=None, check=True):
    with pytest.raises(tilenpu.DeviceError) as caught:
        tilenpu.node(ranks, chip, check=check).run(main)
    return caught.value


def marks_in(error):
    """The comments on the lines that it names."""
    traces = [error.trace, *(note.trace for note in error.notes)]
    return sorted(trace[0].text.partition("# ")[2] for trace in traces if trace)


@triton.jit
def hand_over(data, signals, y, FAULT: tl.constexpr):
    program = tl.program_id(0)
    lanes = program * 64 + tl.arange(0, 64)
    if dl.rank() == 0:
        if FAULT == "early":
            dl.notify(signals + 8 * program, 1)
        tl.store(data + lanes, lanes)  # write
        if FAULT != "early":
            dl.notify(signals + 8 * program, 1)
    else:
        if FAULT != "unordered":
            dl.wait(signals + (8 * program if FAULT != "one for all" else 8), 1)
        tl.store(y + lanes, tl.load(dl.symm_at(data, 0) + lanes))  # read


def handed_over(rank, fault):
    y = tilenpu.asarray(np.zeros(128, np.int32))
    hand_over[(2,)](rank.zeros(128, np.int32), rank.zeros(16, np.int64), y, fault)


@pytest.mark.parametrize("fault", ["unordered", "early", "one for all"])
def test_a_race_has_the_line_of_each_rank(chip, fault):
    error = failure(lambda rank: handed_over(rank, fault), chip=chip)
    assert (error.kind, marks_in(error)) == ("race", ["read", "write"])
    assert f"race on rank {error.rank}, AIV" in str(error)
    assert f"by rank {1 - error.rank}," in error.notes[0].message


@triton.jit
def send(data, signal, at, value):
    tl.store(dl.symm_at(data, 0) + at + tl.arange(0, 64), value)  # send
    dl.notify(signal, 0, value)


@triton.jit
def receive(data, signal, y, at, value):
    dl.wait(signal, 1, waitValue=value)
    tl.store(y + tl.arange(0, 64), tl.load(data + at + tl.arange(0, 64)))  # receive


@pytest.mark.parametrize(
    ("senders", "values", "read", "races"),
    [
        ((1, 1), (3, 5), 0, False),
        ((1, 1), (3, 5), 1, False),
        ((1, 1), (3, 3), 0, False),
        ((1, 1), (3, 3), 1, True),  # the signal was not reset
        ((1, 2), (3, 3), 0, True),  # either may have ended the wait
        ((1, 2), (3, 3), 1, True),
        ((1, 2), (3, 5), 0, True),
        ((1, 2), (3, 5), 1, False),
    ],
)
def test_a_wait_learns_only_what_its_value_proves(senders, values, read, races):
    """The receiver comes last on the host, by a way that orders nothing for the checker."""
    sent = [threading.Event() for _ in senders]

    def main(rank):
        data, signal = rank.zeros(128, np.int32), rank.zeros(1, np.int64)
        for turn, event in enumerate(sent):
            if rank.index == senders[turn]:
                send[(1,)](data, signal, 64 * turn, values[turn])
                event.set()
            assert event.wait(60)
        if rank.index == 0:
            y = tilenpu.asarray(np.zeros(64, np.int32))
            receive[(1,)](data, signal, y, 64 * read, values[-1])

    if races:
        assert marks_in(failure(main, 3)) == ["receive", "send"]
    else:
        tilenpu.node(3, check=True).run(main)


@triton.jit
def take_turns(data, signals, rounds, LAST_WAITS: tl.constexpr):
    lanes, other, total = tl.arange(0, 64), 1 - dl.rank(), tl.zeros((64,), tl.int32)
    for round in range(rounds):
        dl.wait(signals + 8, 1, waitValue=round)
        tl.store(dl.symm_at(data, other) + lanes, total)
        dl.notify(signals, other, 1, "add")
        if LAST_WAITS or round < rounds - 1:
            dl.wait(signals, 1, waitValue=round + 1)
        total += tl.load(data + lanes)
        if round < rounds - 1:
            dl.notify(signals + 8, other, round + 1)


def test_thousands_of_signals_in_a_launch_raise_no_alarm_and_hide_none():
    def main(rank, last_waits):
        take_turns[(1,)](rank.zeros(64, np.int32), rank.zeros(16, np.int64), 1500, last_waits)

    tilenpu.node(2, check=True).run(main, True)
    assert failure(lambda rank: main(rank, False)).kind == "race"


def test_races_can_be_collected():
    node = tilenpu.node(2, check="all")
    node.run(handed_over, "unordered")
    faults = [fault for device in node.devices for fault in device.faults]
    assert faults
    assert all(marks_in(fault) == ["read", "write"] for fault in faults)


def test_a_signal_overtakes_a_store_that_no_flag_waits_for():
    def main(rank, flags):
        arguments = rank.zeros(128, np.int32), rank.zeros(16, np.int64), np.zeros(128, np.int32)
        y = tilenpu.asarray(arguments[2])
        lines = hand_over.warmup(*arguments[:2], y, None, grid=(2,)).asm["hivm"].splitlines()
        kept = [line for line in lines if flags or "<PIPE_MTE3>, <PIPE_S>" not in line]
        tilenpu.load("\n".join(kept)).launch(2, *arguments)

    tilenpu.node(2, check=True).run(main, True)
    assert failure(lambda rank: main(rank, False)).kind == "race"


@triton.jit
def fill(data):
    tl.store(data + tl.arange(0, 64), 1)  # fill


@triton.jit
def fetch(data, y, rank, offset):
    lanes = tl.arange(0, 64)
    tl.store(y + lanes, tl.load(dl.symm_at(data, rank) + offset + lanes))  # fetch


def fetched(data, rank, offset=0):
    fetch[(1,)](data, tilenpu.asarray(np.zeros(64, np.int32)), rank, offset)


def test_launches_of_two_ranks_need_a_barrier_between_them():
    def main(rank, meets):
        data = rank.zeros(64, np.int32)
        fill[(1,)](data)
        if meets:
            rank.barrier()
        fetched(data, 1 - rank.index)

    tilenpu.node(2, check=True).run(main, True)
    assert marks_in(failure(lambda rank: main(rank, False))) == ["fetch", "fill"]


def test_one_old_read_is_remembered_behind_many_repeats_of_another():
    has_read = threading.Event()

    def main(rank):
        data = rank.zeros(128, np.int32)
        if rank.index:
            for offset in [0] + 100 * [64]:
                fetched(data, 0, offset)
            has_read.set()
        else:
            assert has_read.wait(60)
            fill[(1,)](data)

    assert marks_in(failure(main)) == ["fetch", "fill"]


@triton.jit
def meet():
    dl.barrier_all()  # barrier


def test_an_unchecked_launch_orders_checked_ones():
    def main(rank):
        data = rank.zeros(64, np.int32)
        fill[(1,)](data)
        with tilenpu.device(check=False):
            meet[(1,)]()
        fetched(data, 1 - rank.index)

    tilenpu.node(2, check=True).run(main)


@triton.jit
def wait_then_notify(signals):
    if dl.rank() == 0:
        dl.wait(signals, 1)  # first
    else:
        dl.wait(signals, 1, waitValue=2)  # second
    dl.notify(signals, 1 - dl.rank())


def test_a_deadlock_has_the_line_of_each_rank(chip):
    def main(rank):
        signals = rank.zeros(1, np.int64)
        if rank.index == 2:
            rank.barrier()  # host
        else:
            wait_then_notify[(1,)](signals)

    error = failure(main, ranks=3, chip=chip, check=False)
    assert (error.kind, marks_in(error)) == ("deadlock", ["first", "host", "second"])
    assert "rank 1: waits for the signal at offset 0 of argument 'signals' to be 2" in str(error)


def test_a_barrier_names_the_rank_that_never_comes():
    error = failure(lambda rank: rank.index == 1 or meet[(2,)](), ranks=3, check=False)
    assert "waits at the barrier for rank 1 (AIV 0, AIV 1)" in error.message
    assert "rank 1 has ended" in str(error)


def test_a_barrier_needs_every_program_to_run_at_once():
    error = failure(lambda rank: meet[(49,)](), check=False)
    assert "the grid has 49 programs, but only 48 run at once" in error.message


@pytest.mark.parametrize(
    ("is_symmetric", "rank", "offset", "message"),
    [
        (True, 2, 0, "the node has no rank 2"),
        (True, -1, 0, "the node has no rank -1"),
        (True, 1, 16, "reads argument 'data' on rank 1 at offsets 16 to 79, but its storage has"),
        (False, 1, 0, "another rank's copy of an array that is not in symmetric memory"),
    ],
)
def test_a_remote_access_stays_in_its_array(is_symmetric, rank, offset, message):
    def main(own):
        data = own.zeros(64, np.int32) if is_symmetric else tilenpu.asarray(np.zeros(64, np.int32))
        fetched(data, rank, offset)

    error = failure(main, check=False)
    assert (error.kind, marks_in(error)) == ("out-of-bounds", ["fetch"])
    assert message in error.message


def test_a_signal_must_be_symmetric():
    error = failure(lambda rank: wait_then_notify[(1,)](tilenpu.asarray(np.zeros(1, np.int64))))
    assert "a signal must be in symmetric memory" in error.message


@triton.jit
def swap(word):
    tl.atomic_xchg(dl.symm_at(word, 1 - dl.rank()), 1)  # swap


def test_an_emulated_atomic_cannot_reach_another_chip():
    error = failure(lambda rank: swap[(1,)](rank.zeros(1, np.int32)), check=False)
    assert (error.kind, marks_in(error)) == ("race", ["swap"])
    assert "under a lock of one chip" in error.message


@triton.jit
def interpret(script, data, signals, y, steps, PROGRAMS: tl.constexpr):
    """Each step is what to do, on which rank, and where."""
    script += (dl.rank() * PROGRAMS + tl.program_id(0)) * steps * 3
    cells = tl.arange(0, 4)[:, None] * 32 + tl.arange(0, 8)[None, :]
    for step in range(steps):
        what, rank = tl.load(script + 3 * step), tl.load(script + 3 * step + 1)
        at = tl.load(script + 3 * step + 2)
        if what == 1:
            value = tl.load(dl.symm_at(data, rank) + at + cells)
            tl.store(y + tl.program_id(0) * 128 + cells, value)
        elif what == 2:
            value = (dl.rank() * PROGRAMS + tl.program_id(0)) * steps + step + 1
            tl.store(dl.symm_at(data, rank) + at + cells, tl.full((4, 8), value, tl.int32))
        elif what == 3:
            dl.notify(signals + 8 * at, rank)
        elif what == 4:
            dl.wait(signals + 8 * at, 1)
        elif what == 5:
            dl.barrier_all()


def random_script(rng, ranks, programs, length):
    """Steps in an order that can run, and whether vector clocks find a race in them."""
    agents = list(itertools.product(range(ranks), range(programs)))
    script = np.zeros((ranks, programs, length, 3), np.int32)
    clocks, accesses, races = {agent: {} for agent in agents}, [], False

    def join(*sources):
        return {agent: max(each.get(agent, -1) for each in sources) for agent in agents}

    for step in range(length):
        agent, other = rng.sample(agents, 2)
        what = rng.choices([1, 2, 3, 5], [2, 2, 10, 0.5])[0]
        if what == 5:
            script[:, :, step, 0] = 5
            joined = join(*clocks.values())
            clocks = {each: dict(joined) for each in agents}
        elif what == 3:
            script[agent][step], script[other][step] = (3, other[0], step), (4, 0, step)
            clocks[other] = join(clocks[other], clocks[agent])
        else:
            rank, at = rng.randrange(2), rng.randrange(20) + 32 * rng.randrange(5)
            script[agent][step] = what, rank, at
            cells = {(rank, at + 32 * row + column) for row in range(4) for column in range(8)}
            for by, when, was, touched in accesses:
                races |= (
                    2 in (what, was) and bool(cells & touched) and clocks[agent].get(by, -1) < when
                )
            clocks[agent][agent] = step
            accesses.append((agent, step, what, cells))
    return script, races


def test_the_checker_agrees_with_plain_vector_clocks():
    def main(rank, script):
        data, signals = rank.zeros(512, np.int32), rank.zeros(8 * 32, np.int64)
        y = tilenpu.asarray(np.zeros(256, np.int32))
        interpret[(2,)](tilenpu.asarray(script), data, signals, y, 32, 2)

    rng, node, verdicts = random.Random(0), tilenpu.node(3, check=True), []
    for _ in range(60):
        script, races = random_script(rng, 3, 2, 32)
        try:
            node.run(main, script)
            verdicts.append((races, None))
        except tilenpu.DeviceError as error:
            verdicts.append((races, error.kind))
    assert set(verdicts) == {(False, None), (True, "race")}
