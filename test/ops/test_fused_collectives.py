"""Products and experts across ranks, against the same arithmetic on the host."""

import pytest
import torch

import tilenpu
from tilenpu import ops

B, PR = "Ascend910B1", "Ascend950PR_9579"


def on_node(size, function, target=B):
    return tilenpu.node(size, target, check=True).run(lambda rank: function(rank.index))


def small_integers(seed, *shape):
    """Their sums and products are exact in f16."""
    return torch.randint(-1, 2, shape, generator=torch.Generator().manual_seed(seed)).half()


def product(a, b):
    return (a.float() @ b.float()).half()


@pytest.mark.parametrize(
    ("target", "size", "m", "k", "n"),
    [(B, 3, 1500, 24, 3000), (B, 5, 1400, 24, 3000), (PR, 2, 2050, 24, 2100), (B, 8, 8, 70, 40)],
)
def test_sums_of_products(target, size, m, k, n):
    a, b = ([small_integers(seed + r, *shape) for r in range(size)] for seed, shape in
            ((0, (m, k)), (10, (k, n))))  # fmt: skip
    total = sum(map(product, a, b))

    def main(me):
        assert torch.equal(ops.matmul_all_reduce(a[me], b[me]), total)
        assert torch.equal(ops.matmul_reduce_scatter(a[me], b[me]), total.chunk(size)[me])

    on_node(size, main, target)


@pytest.mark.parametrize(
    ("target", "size", "m", "k", "n"),
    [(B, 5, 400, 24, 1500), (B, 7, 129, 24, 1500), (B, 3, 5, 70, 40), (PR, 2, 600, 24, 2100)],
)
def test_products_of_gathered_rows(target, size, m, k, n):
    a = small_integers(0, size * m, k)

    def main(me):
        b, bias, gathered = small_integers(me, n, k).T, small_integers(me, n), torch.empty_like(a)
        out = ops.all_gather_matmul(a.chunk(size)[me], b, bias, gathered=gathered)
        assert torch.equal(out, product(a, b) + bias)
        assert torch.equal(gathered, a)

    on_node(size, main, target)


@pytest.mark.parametrize(("m", "k", "n"), [(0, 70, 40), (8, 0, 40)])
def test_empty_products_in_a_group(m, k, n):
    a, b, ranks = small_integers(0, m, k), small_integers(1, k, n), [2, 0]

    def main(own):
        if own in ranks:
            assert torch.equal(ops.matmul_all_reduce(a, b, ranks=ranks), 2 * product(a, b))
            half = ops.matmul_reduce_scatter(a, b, ranks=ranks)
            assert torch.equal(half, 2 * product(a, b).tensor_split(2)[ranks.index(own)])
            assert torch.equal(ops.all_gather_matmul(a, b, ranks=ranks), product(a, b).repeat(2, 1))

    on_node(3, main)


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
    routes = [ops.dispatch_tokens(X, EXPERTS + shift, 6) for shift in (0, 1)]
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
