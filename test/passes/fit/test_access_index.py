"""The index of accesses misses no conflict, and spares an unrolled loop the trial of every pair."""

import random
from contextlib import contextmanager
from dataclasses import replace
from itertools import combinations, cycle

import pytest

import tilenpu_dialects
from tilenpu._analysis.access_index import suspect_pairs
from tilenpu._analysis.hazards import Hazards, accesses_in
from tilenpu._ir import kernels, name_of, walk
from tilenpu._ir.aliasing import record_aliasing
from tilenpu_dialects import syntax


def access(number, writes, base, start, offset, size):
    address, tile = f"{base}[%at{number}] strides [%c1]", f"tensor<{size}xf32>"
    return f"""
        %offset{number} = arith.constant {offset} : index
        %at{number} = arith.addi {start}, %offset{number} : index
        %zero{number} = arith.constant dense<0.0> : {tile}
    """ + (
        f"tile.store %zero{number}, {address} : {tile}, memref<?xf32>"
        if writes
        else f"%read{number} = tile.load {address} : memref<?xf32> -> {tile}"
    )


@contextmanager
def in_a_loop(accesses, arguments_alias=False):
    text = f"""
    func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) attributes {{tile.kernel}} {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %step = arith.constant 48 : index
      scf.for %i = %c0 to %n step %step {{
        {"".join(access(number, *each) for number, each in enumerate(accesses))}
      }}
      return
    }}"""
    with tilenpu_dialects.context():
        module = syntax.parse(text, "in.mlir")
        [kernel] = kernels(module.operation)
        loops = [op for op in walk(kernel) if name_of(op) == "scf.for"]
        if arguments_alias:
            record_aliasing(kernel)
        yield Hazards(kernel), accesses_in([kernel]), loops


@pytest.mark.parametrize("arguments_alias", [False, True])
def test_no_conflict_is_missed(arguments_alias):
    draw = random.Random(0)
    verdicts = set()
    for _ in range(60):
        bases = draw.choice([["%x"], ["%x", "%y"]])
        starts = draw.choice([["%i"], ["%i"], ["%c0"], ["%i", "%n"]])
        drawn = [
            (
                *(draw.random() < 0.4, draw.choice(bases), draw.choice(starts)),
                *(draw.randrange(56), draw.choice([1, 2, 4, 16])),
            )
            for _ in range(draw.randint(2, 6))
        ]
        with in_a_loop(drawn, arguments_alias) as (hazards, accesses, loops):
            every, suspects = (
                list(combinations(accesses, 2)),
                set(suspect_pairs(accesses, hazards, type)),
            )
            within = {pair for pair in every if hazards.conflict(*pair)}
            across = {pair for pair in every if hazards.conflict(*pair, loops)}
            assert within <= suspects
            assert bool(across) == bool(across & suspects)
            verdicts.add((bool(within), bool(across)))
    assert verdicts == {(False, False), (False, True), (True, True)}


def test_an_unrolled_update_has_few_suspects_for_each_access():
    unrolled = [(writes, "%x", "%n", 8 * k, 8) for k in range(50) for writes in (False, True)]
    with in_a_loop(unrolled) as (hazards, accesses, _):
        assert len(list(suspect_pairs(accesses, hazards, type))) < 5 * len(accesses)


def test_repeats_of_an_access_are_tried_once_for_each_kind():
    with in_a_loop([(True, "%x", "%n", 0, 8)]) as (hazards, [store], _):
        repeats = [replace(store) for _ in range(50)]
        kinds = cycle("ab")
        pairs = suspect_pairs(repeats, hazards, lambda op: next(kinds))
        assert {earlier for earlier, _ in pairs} == set(repeats[:2])
