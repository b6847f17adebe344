"""The algebra against Python's integers, and what is read from the IR against its wrapping."""

import operator
import random

import pytest

import tilenpu_dialects
from tilenpu._analysis.symbolic import Atom
from tilenpu.analysis import Range, Symbolic, symbolic, variable
from tilenpu_dialects import syntax

RANGES = {"a": (0, 127), "b": (0, 5), "c": (-40, 40), "n": (1, 9)}


def unknown(low, high):
    return Symbolic.of(type("Unknown", (Atom,), {"range": Range(low, high)})())


def random_expression(rng, atoms, depth):
    """An expression, and a function that gives its value at a point."""
    if not depth:
        name = rng.choice(list(atoms))
        return atoms[name], operator.itemgetter(name)
    left, value = random_expression(rng, atoms, depth - 1)
    combine = rng.choice(
        [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod]
    )
    if rng.random() < 0.6:
        number = rng.choice([1, 2, 3, 4, 6, 8, 16, 64])
        return combine(left, number), lambda point: combine(value(point), number)
    if combine in (operator.floordiv, operator.mod):
        return combine(left, atoms["n"]), lambda point: combine(value(point), point["n"])
    right, other = random_expression(rng, atoms, rng.randrange(depth))
    return combine(left, right), lambda point: combine(value(point), other(point))


def test_values_ranges_and_factors_are_those_of_integers():
    rng = random.Random(0)
    atoms = {name: unknown(*ends) for name, ends in RANGES.items()}
    for _ in range(1500):
        expression, value = random_expression(rng, atoms, rng.randrange(1, 6))
        for _ in range(6):
            point = {name: rng.choice([*ends, rng.randint(*ends)]) for name, ends in RANGES.items()}
            numbers = {atoms[name].atoms[0]: Symbolic.of(n) for name, n in point.items()}
            exact = value(point)
            assert expression.substitute(numbers) == exact, (point, expression.terms)
            assert expression.range.low <= exact <= expression.range.high
            assert exact % expression.factor == 0 if expression.factor else exact == 0


def test_division_is_undone():
    step, lane, n = unknown(0, 3), unknown(0, 127), unknown(1, 1000)
    flat = step * 128 + lane
    row, column = divmod(flat, 64)
    assert (row, column) == (step * 2 + lane // 64, lane % 64)
    assert row * 64 + column == flat
    assert flat // 4 // 8 == flat // 32
    assert divmod(step * n * 6, n * 2) == (step * 3, 0)
    assert step * n == n * step
    with pytest.raises(ValueError, match="must be positive"):
        flat // 0


@pytest.fixture
def read():
    with tilenpu_dialects.context():
        modules = []

        def values(body):
            """The arguments, and the first result of the last op that has one."""
            constants = "".join(f"%c{k} = arith.constant {k} : i32\n" for k in (0, 3, 16, 48, 100))
            modules.append(
                syntax.parse(f"func.func @f(%n: i32) {{ {constants} {body}\n return }}", "test")
            )
            block = modules[-1].body.operations[0].regions[0].blocks[0]
            return block.arguments[0], block.operations[len(block.operations) - 2]

        yield values


def test_what_may_overflow_is_not_looked_into(read):
    n, op = read("%x = arith.muli %n, %c48 : i32")
    assert symbolic(op.result) != symbolic(n) * 48
    assert symbolic(op.result).factor == 16
    assert symbolic(op.result, wraps=False) == symbolic(n) * 48
    small = variable(n, 0, 4096, multiple_of=16)
    product = symbolic(op.result, given={n: small})
    assert (product, product.range, product.factor) == (small * 48, (0, 48 * 4096), 48 * 16)


def test_a_promise_not_to_overflow_counts(read):
    n, op = read("%x = arith.addi %n, %c3 overflow<nsw> : i32")
    assert symbolic(op.result) - symbolic(n) == 3


def test_division_towards_zero_is_floor_division_only_of_what_is_not_negative(read):
    n, op = read("%x = arith.divsi %n, %c16 : i32")
    assert symbolic(op.result) != symbolic(n) // 16
    natural = variable(n, 0)
    assert symbolic(op.result, given={n: natural}) == natural // 16


@pytest.mark.parametrize(
    ("body", "ends", "factor"),
    [
        ("%a = arith.maxsi %n, %c0 : i32  %x = arith.minsi %a, %c100 : i32", (0, 100), 1),
        ("%x = arith.andi %n, %c48 : i32", (0, 48), 16),
        ("%p = tile.program_id 0  %x = arith.remsi %p, %c3 : i32", (0, 2), 1),
        ("%x = arith.trunci %n : i32 to i8", Range.signed(8), 1),
    ],
)
def test_facts(read, body, ends, factor):
    found = symbolic(read(body)[1].result)
    assert (found.range, found.factor) == (ends, factor)


def test_the_index_of_a_loop(read):
    _, loop = read("scf.for %i = %c16 to %c100 step %c48 : i32 {}")
    index = symbolic(loop.regions[0].blocks[0].arguments[0])
    assert (index.range, index.factor) == ((16, 99), 16)
