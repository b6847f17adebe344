"""Products and experts across ranks, against the same arithmetic on the host."""

import pytest
import torch

import tilenpu
from tilenpu import ops
from tilenpu.ops._collectives import products

B, PR = "Ascend910B1", "Ascend950PR_9579"


def on_node(size, function, target=B):
    """Returns the names of the launches."""
    node = tilenpu.node(size, target, check=True)
    node.run(lambda rank: function(rank.index))
    return {launch.name for launch in node.launches}


@pytest.fixture
def _always_fused(monkeypatch):
    monkeypatch.setattr(products, "MEETING_CYCLES", -1e9)


def small_integers(seed, *shape):
    """Their sums and products are exact in f16."""
    return torch.randint(-1, 2, shape, generator=torch.Generator().manual_seed(seed)).half()


def product(a, b):
    return (a.float() @ b.float()).half()


@pytest.mark.usefixtures("_always_fused")
@pytest.mark.parametrize(
    ("target", "size", "m"), [(B, 3, 1500), (B, 5, 1400), (B, 8, 1400), (PR, 2, 2050)]
)
def test_sums_of_products(target, size, m):
    a = [small_integers(rank, m, 24 + rank) for rank in range(size)]
    b = [small_integers(rank + 10, 24 + rank, 3000) for rank in range(size)]
    total, bias = sum(map(product, a, b)), small_integers(20, 3000)
    addend = total.sign() if target == PR else None

    def main(me):
        out = ops.matmul_all_reduce(a[me], b[me], addend=addend)
        assert torch.equal(out, total if addend is None else total + size * addend)
        out = ops.matmul_reduce_scatter(a[me], b[me], bias)
        assert torch.equal(out, total.chunk(size)[me] + size * bias)

    assert on_node(size, main, target) == {"matmul_all_reduce", "matmul_reduce_scatter"}


@pytest.mark.usefixtures("_always_fused")
@pytest.mark.parametrize(("target", "size", "m"), [(B, 5, 400), (B, 7, 129), (PR, 2, 600)])
def test_products_of_gathered_rows(target, size, m):
    a, n = small_integers(0, size * m, 24), 700

    def main(me):
        b, bias, gathered = small_integers(me, n, 24).T, small_integers(me, n), torch.empty_like(a)
        out = ops.all_gather_matmul(a.chunk(size)[me], b, bias, gathered=gathered)
        assert torch.equal(out, product(a, b) + bias)
        assert torch.equal(gathered, a)

    assert on_node(size, main, target) == {"all_gather_matmul"}


@pytest.mark.parametrize("m", [0, 8])
def test_small_products_run_in_turn(m):
    a, b, ranks = small_integers(0, m, 70), small_integers(1, 70, 40), [2, 0]

    def main(own):
        if own in ranks:
            assert torch.equal(ops.matmul_all_reduce(a, b, ranks=ranks), 2 * product(a, b))
            half = ops.matmul_reduce_scatter(a, b, ranks=ranks)
            assert torch.equal(half, 2 * product(a, b).tensor_split(2)[ranks.index(own)])
            assert torch.equal(ops.all_gather_matmul(a, b, ranks=ranks), product(a, b).repeat(2, 1))

    assert on_node(3, main) - {"matmul"} == {"all_reduce_mesh", "reduce_scatter", "all_gather"}


@pytest.mark.parametrize(
    ("target", "lengths", "count", "width"),
    [(B, [5, 0, 300], 6, 300), (B, [9, 9], 140, 4100), (PR, [3, 4, 5, 6, 7], 5, 300)],
)
def test_experts(target, lengths, count, width):
    size, local = len(lengths), count // len(lengths)
    torch.manual_seed(0)
    tokens = [small_integers(rank, m, width) for rank, m in enumerate(lengths)]
    experts = [torch.rand(m, count).argsort()[:, :3].int() for m in lengths]
    active = [torch.rand(m, 3) < 0.8 for m in lengths]

    def main(me):
        rows, route = ops.dispatch_tokens(tokens[me], experts[me], count, active=active[me])
        own = range(me * local, me * local + local)
        runs = [tokens[r][((experts[r] == e) & active[r]).any(1)] for e in own for r in range(size)]
        ends = torch.tensor([len(each) for each in runs]).cumsum(0)
        assert route.ends.flatten().tolist() == ends.tolist()
        assert torch.equal(rows[: ends[-1]], torch.cat(runs))
        assert not rows[ends[-1] :].any()
        factors = me * local + torch.bucketize(torch.arange(len(rows)), ends, right=True) // size
        weights = small_integers(me, lengths[me], 3).float()
        out = ops.combine_tokens(rows * factors[:, None], route, weights)
        expected = tokens[me] * (weights * experts[me] * active[me]).sum(1, keepdim=True)
        assert torch.equal(out, expected.half())

    on_node(size, main, target)


X, EXPERTS = torch.ones(2, 300).half(), torch.tensor([[0, 1, 2]] * 2).int()


def combine_with_another_route(me):
    """Each rank gets as many rows on both, but for other experts."""
    routes = [ops.dispatch_tokens(X, EXPERTS + shift, 8) for shift in (0, 1)]
    ops.combine_tokens(*routes[me], torch.ones(2, 3))


@pytest.mark.parametrize(
    ("main", "message"),
    [
        (lambda me: ops.dispatch_tokens(X, EXPERTS, 2), "an expert is out of range"),
        (lambda me: ops.dispatch_tokens(X, EXPERTS, 5), "5 experts cannot be split among 2"),
        (lambda me: ops.dispatch_tokens(X, EXPERTS, 6, capacity=11), "more rows than its capacity"),
        (combine_with_another_route, "do not combine the rows that they dispatched"),
        (lambda me: ops.matmul_all_reduce(X[me:], X.T), r"(?=.*\[2, 2\])(?=.*\[1, 2\])"),
        (lambda me: ops.matmul_reduce_scatter(X[1:], X.T), "1 rows cannot be split among 2"),
        (lambda me: ops.all_gather_matmul(X, X), r"cannot multiply \[2, 300\] by \[2, 300\]"),
        (
            lambda me: (
                ops.matmul_all_reduce(X.clone().requires_grad_(), X.T.contiguous()).sum().backward()
            ),
            "matmul_all_reduce has no gradient",
        ),
    ],
)
def test_bad_calls(main, message):
    with pytest.raises(tilenpu.Error, match=message):
        on_node(2, main)
