"""Tunes a Triton matmul and a Triton add, and prints how much of each chip they use."""

import argparse
from collections.abc import Callable
from typing import Any

import numpy as np
import triton
import triton.language as tl

import tilenpu
from tilenpu._native import Pipe
from tilenpu._profile.profile import Profile

SIZE = 4096
COUNT = 1 << 26

Config = dict[str, int]


@triton.jit
def matmul(
    a, b, c, M, N, K, a_row, a_column, b_row, b_column, c_row, c_column,
    TM: tl.constexpr, TN: tl.constexpr, TK: tl.constexpr, GROUP: tl.constexpr,
):  # fmt: skip
    """As in Triton's tutorial: GROUP rows of tiles go together, and rows past the end wrap."""
    in_group = GROUP * tl.cdiv(N, TN)
    first, within = tl.program_id(0) // in_group * GROUP, tl.program_id(0) % in_group
    height = min(tl.cdiv(M, TM) - first, GROUP)
    rows = (first + within % height) * TM + tl.arange(0, TM)
    columns = within // height * TN + tl.arange(0, TN)
    depth = tl.arange(0, TK)
    left = a + (rows % M)[:, None] * a_row + depth[None, :] * a_column
    right = b + depth[:, None] * b_row + (columns % N)[None, :] * b_column
    total = tl.zeros((TM, TN), tl.float32)
    for step in range(tl.cdiv(K, TK)):
        rest = K - step * TK
        factor = tl.load(left, mask=depth[None, :] < rest, other=0)
        total = tl.dot(factor, tl.load(right, mask=depth[:, None] < rest, other=0), total)
        left += TK * a_column
        right += TK * b_row
    out = c + rows[:, None] * c_row + columns[None, :] * c_column
    tl.store(out, total.to(tl.float16), mask=(rows[:, None] < M) & (columns[None, :] < N))


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, mask=at < n) + tl.load(y + at, mask=at < n), mask=at < n)


def tuned(
    target: str,
    kernel: Any,
    grid: Callable[[Config], tuple[int]],
    arguments: list[Any],
    space: dict[str, list[int]],
) -> tuple[Config, Profile]:
    best = tilenpu.tune(kernel, grid, arguments, space, target=target).best
    with tilenpu.device(target, timing=True) as device:
        kernel[grid](*arguments, **best)
    return best, device.launches[0]._timed()


def matmul_row(target: str) -> tuple[Config, Profile, str]:
    a, b = np.random.default_rng(0).integers(-2, 3, (2, SIZE, SIZE)).astype(np.float16)
    c = np.zeros_like(a)
    config, profile = tuned(
        target,
        matmul,
        lambda config: (SIZE // config["TM"] * (SIZE // config["TN"]),),
        [*map(tilenpu.asarray, (a.copy(), b.copy(), c)), *[SIZE] * 3, *[SIZE, 1] * 3],
        {"TM": [128, 256], "TN": [256], "TK": [64], "GROUP": [4, 8]},
    )
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b.astype(np.float32))
    (cube,) = (use for use in profile.pipes if use.pipe is Pipe.M)
    return config, profile, f"the cube is busy {cube.busy / profile.cycles:.1%}"


def add_row(target: str) -> tuple[Config, Profile, str]:
    x, y, out = (np.full(COUNT, value, np.float32) for value in (1, 2, 0))
    config, profile = tuned(
        target,
        add,
        lambda config: (COUNT // config["BLOCK"],),
        [*map(tilenpu.asarray, (x, y, out)), COUNT],
        {"BLOCK": [2048, 8192]},
    )
    np.testing.assert_array_equal(out, 3)
    rate = 3 * out.nbytes / profile.microseconds / 1e6
    share = profile.estimate.traffic.hbm_cycles / profile.cycles
    return config, profile, f"HBM is busy {share:.1%}; {rate:.2f} TB/s"


def main() -> None:
    rows = {"matmul": matmul_row, "add": add_row}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.utilisation", description=__doc__)
    parser.add_argument("--target", action="append", help="default: Ascend910B and Ascend950")
    parser.add_argument("--only", choices=rows)
    flags = parser.parse_args()
    print("| Chip | Kernel | Best of the search | Estimated, us | Use |\n|---|---|---|--:|---|")
    for target in flags.target or ["Ascend910B", "Ascend950"]:
        for name in [flags.only] if flags.only else rows:
            config, profile, use = rows[name](target)
            best = ", ".join(f"{key}={value}" for key, value in config.items())
            print(
                f"| {target} | {name} | {best} | {profile.microseconds:,.1f} | {use} |", flush=True
            )


if __name__ == "__main__":
    main()
