"""Each collective against the same arithmetic on the host, with the checker on."""

import functools

import pytest
import torch

import tilenpu
from tilenpu import ops
from tilenpu.ops._collectives import groups, messages

CHIPS = ["Ascend910B1", "Ascend950PR_9579"]
COMBINE = {
    "sum": torch.add,
    "avg": torch.add,
    "prod": torch.mul,
    "min": torch.minimum,
    "max": torch.maximum,
    "band": torch.bitwise_and,
    "bor": torch.bitwise_or,
    "bxor": torch.bitwise_xor,
}


def on_node(size, function, target=CHIPS[0]):
    node = tilenpu.node(size, target, check=True)
    node.run(lambda rank: function(rank.index))
    return node


def given(rank, *shape, dtype=torch.float32):
    generator = torch.Generator().manual_seed(rank)
    if dtype.is_floating_point or dtype.is_complex:
        return torch.randn(shape, generator=generator, dtype=dtype)
    return (
        torch.randint(-(2**62), 2**62, shape, generator=generator)
        .bitwise_right_shift(62 * (dtype == torch.bool))
        .to(dtype)
    )


def combined(tensors, op="sum"):
    dtype = tensors[0].dtype
    is_half = dtype in (torch.float16, torch.bfloat16)
    total = functools.reduce(COMBINE[op], [x.float() if is_half else x for x in tensors])
    return (total / len(tensors) if op == "avg" else total).to(dtype)


def same(got, expected):
    torch.testing.assert_close(got, expected, atol=0, rtol=0, equal_nan=True)


def run_all(own, ranks, n):
    me, size = ranks.index(own), len(ranks)
    inputs = [given(rank, size, n) for rank in ranks]
    total, root = combined(inputs), size // 2
    ops.all_reduce(x := inputs[me].clone(), ranks=ranks)
    same(x, total)
    ops.all_reduce(x := inputs[me].clone(), ranks=ranks, algorithm="ring")
    torch.testing.assert_close(x, total)
    ops.all_gather(copies := torch.empty(size, size, n), x, ranks)
    same(copies, x.expand_as(copies))
    ops.reduce(x := inputs[me].clone(), root, ranks=ranks)
    same(x, total if me == root else inputs[me])
    ops.reduce_scatter(x := torch.empty(n), inputs[me], ranks=ranks)
    same(x, total[me])
    ops.all_gather(x := torch.empty(size, n), inputs[me][0], ranks)
    same(x, torch.stack(inputs)[:, 0])
    ops.all_to_all(x, inputs[me], ranks=ranks)
    same(x, torch.stack(inputs)[:, me])
    ops.broadcast(x := inputs[me].clone(), root, ranks)
    same(x, inputs[root])
    ops.send(inputs[me], (me + 1) % size, ranks)
    assert ops.recv(x, (me - 1) % size, ranks) == (me - 1) % size
    same(x, inputs[me - 1])


@pytest.mark.parametrize("size", range(1, 9))
def test_every_world(size):
    node = on_node(size, lambda own: [run_all(own, [*range(size)], n) for n in (0, 1, 1001)])
    assert {launch.name for launch in node.launches} == {
        *("all_reduce_mesh", "all_reduce_ring", "reduce", "reduce_scatter"),
        *("all_gather", "all_to_all", "broadcast", "send", "recv"),
    }


@pytest.mark.parametrize("target", CHIPS)
def test_several_lanes(target):
    on_node(3, lambda own: run_all(own, [0, 1, 2], 70_001), target)


def test_groups_that_overlap():
    def main(own):
        for ranks in [[0, 1, 2], [4, 2], [3, 1, 4, 0], [2, 1, 0], [1, 3]] * 2:
            if own in ranks:
                run_all(own, ranks, 300)

    on_node(5, main)


def test_more_than_a_launch_takes(monkeypatch):
    monkeypatch.setattr(groups, "LAUNCH_BYTES", 5000)
    monkeypatch.setattr(messages, "CELL_BYTES", 4096)
    node = on_node(3, lambda own: [run_all(own, [0, 1, 2], 1001) for _ in range(4)])
    assert sum(launch.name == "broadcast" for launch in node.devices[0].launches) == 4 * 3


@pytest.mark.parametrize(
    ("dtype", "op", "target"),
    [
        (torch.float16, "sum", CHIPS[0]),
        (torch.bfloat16, "avg", CHIPS[1]),
        (torch.float64, "prod", CHIPS[0]),
        (torch.int64, "sum", CHIPS[0]),
        (torch.int64, "min", CHIPS[1]),
        (torch.int32, "bxor", CHIPS[0]),
        (torch.uint8, "max", CHIPS[0]),
        (torch.int8, "prod", CHIPS[1]),
        (torch.bool, "sum", CHIPS[0]),
        (torch.bool, "min", CHIPS[0]),
        (torch.complex64, "sum", CHIPS[0]),
    ],
    ids=str,
)
def test_types_and_ops(dtype, op, target):
    inputs = [given(rank, 777, dtype=dtype) for rank in range(3)]

    def main(own):
        ops.all_reduce(x := inputs[own].clone(), op)
        same(x, combined(inputs, op))

    on_node(3, main, target)


def test_a_maximum_keeps_nan():
    def main(own):
        ops.all_reduce(x := torch.tensor([[1, torch.nan, 3], [torch.nan, 2, 4]][own]), "max")
        same(x, torch.tensor([torch.nan, torch.nan, 4]))

    on_node(2, main)


def test_views():
    def main(own):
        x, others = given(own, 6, 10), [given(rank, 6, 10) for rank in range(2)]
        ops.all_reduce(x.T[::2].requires_grad_())
        same(x[:, ::2], combined(others)[:, ::2])
        same(x[:, 1::2], others[own][:, 1::2])
        x = given(own, 6, 10)
        ops.all_gather(x, x[3 * own : 3 * own + 3])
        same(x, torch.cat([others[0][:3], others[1][3:]]))
        ops.broadcast(x := torch.tensor(own + 1j).conj(), 1)
        assert x == 1 - 1j

    on_node(2, main)


def test_uneven_splits():
    rows = [[0, 3, 900], [5, 0, 1], [2, 0, 7]]
    inputs = [given(rank, sum(rows[rank]), 21, dtype=torch.int16) for rank in range(3)]

    def main(own):
        expected = torch.cat([x.split(each)[own] for x, each in zip(inputs, rows, strict=True)])
        out = torch.empty_like(expected)
        ops.all_to_all(out, inputs[own], [each[own] for each in rows], rows[own])
        same(out, expected)

    on_node(3, main)


def test_messages_by_tag_and_from_anyone():
    def main(own):
        x = torch.zeros(3)
        if own:
            for tag in range(12):
                ops.send(x + 100 * own + tag, 0, tag=tag)
            return
        for tag in reversed(range(12)):
            heard = {ops.recv(x, None, tag=tag): x[0].item() for _ in range(2)}
            assert heard == {1: 100 + tag, 2: 200 + tag}

    on_node(3, main)


def test_a_message_that_is_longer_than_the_outbox(monkeypatch):
    monkeypatch.setattr(messages, "CELL_BYTES", 1024)
    monkeypatch.setattr(messages, "CELLS", 2)
    x, y = given(0, 3000), torch.empty(3000)
    on_node(2, lambda own: ops.recv(y, 0) if own else ops.send(x, 1))
    same(y, x)
    with pytest.raises(tilenpu.DeviceError, match="outbox is full"):
        on_node(2, lambda own: ops.send(x, 1 - own))


def ones(n=4, dtype=torch.float32):
    return torch.ones(n, dtype=dtype)


@pytest.mark.parametrize(
    ("main", "message"),
    [
        (
            lambda own: ops.all_reduce(ones(4 + own)),
            r"(?=.*all_reduce\(4 fl)(?=.*all_reduce\(5 fl)",
        ),
        (lambda own: ops.broadcast(ones(), own), "(?=.*root=0)(?=.*root=1)"),
        (
            lambda own: ops.broadcast(ones(), 0) if own else ops.reduce(ones(), 0),
            "(?=.*calls broadcast)(?=.*calls reduce)",
        ),
        (
            lambda own: ops.all_to_all(ones(), ones(), None, [1, 3]),
            "rank 0 sends 1 elements to rank 0, which expects 2",
        ),
        (
            lambda own: ops.recv(ones(4, torch.int32), 0) if own else ops.send(ones(), 1),
            r"rank 1 calls recv\(4 int32, tag=0\), but rank 0 calls send\(4 float32, tag=0\)",
        ),
        (lambda own: ops.all_to_all(ones(3), ones(3)), "3 rows of x cannot be split evenly"),
        (lambda own: ops.all_gather(ones(), ones()), "not 2 times the 4 of x"),
        (lambda own: ops.reduce_scatter(ones(), ones()), "not 2 times the 4 of out"),
        (lambda own: ops.all_reduce(ones(), "band"), "op is 'band', but torch.float32 takes"),
        (lambda own: ops.all_reduce(ones(), algorithm="tree"), "algorithm is 'tree'"),
        (lambda own: ops.all_reduce(ones(), ranks=[0, 2]), "not distinct ranks of a node of 2"),
        (lambda own: ops.all_reduce(ones(), ranks=[1 - own]), "is not one of"),
        (lambda own: ops.send(ones(), 2), "peer is 2, but the group has 2 ranks"),
    ],
)
def test_bad_calls(main, message):
    with pytest.raises(tilenpu.ArgumentError, match=message):
        on_node(2, main)


def test_a_stream_is_refused():
    with pytest.raises(tilenpu.UnsupportedError, match="cannot run on a stream"):
        tilenpu.node(1).run(lambda rank: rank.stream().enqueue(ops.all_reduce, ones()))
