"""Estimated times of the library's collectives. Each result is verified."""

from collections.abc import Callable

import torch
from torch import Tensor

import tilenpu
from tilenpu import ops

Shape = tuple[int, int, int]
"""M, K and N of the whole product."""


def microseconds(ranks: int, chip: str, work: Callable[[int], object]) -> float:
    """Of all launches of the slowest rank. The ranks start together, with an empty L2."""
    node = tilenpu.node(ranks, chip, timing=True)
    node.run(lambda rank: work(rank.index))
    return max(sum(launch.microseconds for launch in each.launches) for each in node.devices)


def _filled(value: int, *shape: int) -> Tensor:
    return torch.full(shape, float(value))


def _all_reduce(me: int, ranks: int, n: int, algorithm: str = "mesh") -> bool:
    ops.all_reduce(x := _filled(me, ranks, n), algorithm=algorithm)
    return bool((x == sum(range(ranks))).all())


def _reduce_scatter(me: int, ranks: int, n: int) -> bool:
    ops.reduce_scatter(out := torch.empty(n), _filled(me, ranks, n))
    return bool((out == sum(range(ranks))).all())


def _all_gather(me: int, ranks: int, n: int) -> bool:
    ops.all_gather(out := torch.empty(ranks, n), _filled(me, n))
    return bool((torch.arange(ranks) == out.T).all())


def _all_to_all(me: int, ranks: int, n: int) -> bool:
    ops.all_to_all(out := torch.empty(ranks, n), _filled(me, ranks, n))
    return bool((torch.arange(ranks) == out.T).all())


def _broadcast(me: int, ranks: int, n: int) -> bool:
    ops.broadcast(x := _filled(me + 1, ranks, n), 0)
    return bool((x == 1).all())


COLLECTIVES: dict[str, tuple[Callable[[int, int, int], bool], Callable[[int], float]]] = {
    "All-reduce": (_all_reduce, lambda n: 2 * (n - 1) / n),
    "On a ring": (lambda *sizes: _all_reduce(*sizes, "ring"), lambda n: 2 * (n - 1) / n),
    "Reduce-scatter": (_reduce_scatter, lambda n: (n - 1) / n),
    "All-gather": (_all_gather, lambda n: (n - 1) / n),
    "All-to-all": (_all_to_all, lambda n: (n - 1) / n),
    "Broadcast": (_broadcast, lambda n: 1),
}
"""Each with the usual factor from the bandwidth of its data to that of the bus."""


def bandwidth(name: str, ranks: int, chip: str, size: int) -> tuple[float, float]:
    """The time, and the bus's GB/s, if the larger buffer of a rank has so many bytes of f32."""
    (call, factor), n = COLLECTIVES[name], size // 4 // ranks

    def work(me: int) -> None:
        assert call(me, ranks, n), f"{name} is wrong"

    time = microseconds(ranks, chip, work)
    return time, 4 * n * ranks / time / 1e3 * factor(ranks)


def factors(shape: Shape) -> tuple[Tensor, Tensor, Tensor]:
    """`a`, `b` as a layer stores it, and their product, whose sums are exact in f16."""
    (m, k, n), generator = shape, torch.Generator().manual_seed(0)
    a, b = (torch.randint(-1, 2, each, generator=generator).float() for each in ((m, k), (n, k)))
    a *= torch.rand(m, k, generator=generator) < 256 / k
    return a.half(), b.half().T, (a @ b.T).half()


def _gather_then_multiply(a: Tensor, b: Tensor, ranks: int) -> Tensor:
    ops.all_gather(whole := a.new_empty(ranks * len(a), a.shape[1]), a)
    return ops.matmul(whole, b)


def _multiply_then_scatter(a: Tensor, b: Tensor, ranks: int) -> Tensor:
    ops.reduce_scatter(out := a.new_empty(len(a) // ranks, b.shape[1]), ops.matmul(a, b))
    return out


def _multiply_then_reduce(a: Tensor, b: Tensor, ranks: int) -> Tensor:
    ops.all_reduce(out := ops.matmul(a, b))
    return out


IN_TURN = {
    "all_gather_matmul": _gather_then_multiply,
    "matmul_reduce_scatter": _multiply_then_scatter,
    "matmul_all_reduce": _multiply_then_reduce,
}


def product(name: str, ranks: int, chip: str, shape: Shape, is_fused: bool) -> float:
    a, b, expected = factors(shape)

    def work(me: int) -> None:
        own, wanted = a, expected * ranks
        if name == "all_gather_matmul":
            own, wanted = a.chunk(ranks)[me], expected
        elif name == "matmul_reduce_scatter":
            wanted = wanted.chunk(ranks)[me]
        out = getattr(ops, name)(own, b) if is_fused else IN_TURN[name](own, b, ranks)
        assert torch.equal(out, wanted), f"{name} is wrong"

    return microseconds(ranks, chip, work)
