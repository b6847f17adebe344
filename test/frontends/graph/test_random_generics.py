"""Seeded pairs of `linalg.generic`, with random maps and bodies, against loops in NumPy."""

import random

import numpy as np
import pytest

import tilenpu

COMBINERS = {
    "%next = arith.addi %term, %total : i32": lambda total, term: total + term,
    "%next = arith.maxsi %total, %term : i32": max,
    "%next = arith.subi %term, %total : i32": lambda total, term: term - total,
}


def tensor(shape, is_dynamic=False):
    return f"tensor<{''.join('?x' if is_dynamic else f'{size}x' for size in shape)}i32>"


def affine_map(rank, results):
    return f"affine_map<({', '.join(f'd{k}' for k in range(rank))}) -> ({', '.join(results)})>"


def random_index(rng, rank):
    a, b = (f"d{rng.randrange(rank)}" for _ in range(2))
    return rng.choice([a, a, a, f"{a} * 2 + {b}", f"{a} floordiv 2", f"({a} + {b}) mod 3", "1"])


def evaluate(index, loops):
    """The index at every point of the loops."""
    points = {f"d{k}": axis for k, axis in enumerate(np.indices(loops))}
    python = index.replace("floordiv", "//").replace("mod", "%")
    return np.broadcast_to(eval(python, points), loops)


def random_case(seed):
    """`out = combine(out, (x + x)[any order] * y[any map] + index)`, and what it should give."""
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    loops = [rng.choice([1, 2, 3, 9, 17, 40]) for _ in range(rng.randint(1, 3))]
    rank, is_dynamic = len(loops), rng.random() < 0.3
    order, kept = rng.sample(range(rank), rank), rng.sample(range(rank), rng.randint(0, rank))
    maps = [
        [f"d{k}" for k in order],
        [random_index(rng, rank) for _ in range(rng.randint(0, 2))],
        [f"d{k}" for k in kept],
    ]
    if kept and rng.random() < 0.2:
        maps[2][0] += f" + d{rng.randrange(rank)}"
    indices = [tuple(evaluate(index, loops) for index in map) for map in maps]
    shapes = [[axis.max() + 1 for axis in axes] for axes in indices]
    x, y, start = (numbers.integers(-9, 9, shape, np.int32) for shape in shapes)
    combiner, counted = rng.choice(list(COMBINERS)), rng.randrange(rank)

    terms, expected = 2 * x[indices[0]] * y[indices[1]] + np.indices(loops)[counted], start.copy()
    for point in np.ndindex(*loops):
        at = tuple(axis[point] for axis in indices[2])
        expected[at] = COMBINERS[combiner](expected[at], terms[point])

    X, Y, Z = (tensor(shape, is_dynamic) for shape in shapes)
    kinds = ['"parallel"' if f"d{k}" in maps[2] else '"reduction"' for k in range(rank)]
    source = f"""func.func @main(%x: {X}, %y: {Y}, %start: {Z}) -> {Z} {{
      %twice = arith.addi %x, %x : {X}
      %z = linalg.generic {{
          indexing_maps = [{", ".join(affine_map(rank, map) for map in maps)}],
          iterator_types = [{", ".join(kinds)}]}}
          ins(%twice, %y : {X}, {Y}) outs(%start : {Z}) {{
      ^bb0(%a: i32, %b: i32, %total: i32):
        %index = linalg.index {counted} : index
        %count = arith.index_cast %index : index to i32
        %product = arith.muli %a, %b : i32
        %term = arith.addi %product, %count : i32
        {combiner}
        linalg.yield %next : i32
      }} -> {Z}
      return %z : {Z}
    }}"""
    return source, (x, y, start), expected


@pytest.mark.parametrize("seed", range(30))
def test_random_generic(seed):
    source, inputs, expected = random_case(seed)
    program = tilenpu.compile(source, cache=False)
    with tilenpu.device(program.target, check=True):
        np.testing.assert_array_equal(program(*inputs), expected, err_msg=source)
