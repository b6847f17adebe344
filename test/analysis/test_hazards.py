"""The public questions about addresses, on kernels whose answer is plain from their text."""

import pytest

import tilenpu_dialects
from tilenpu.analysis import Aliasing, Hazards, symbolic
from tilenpu.passes import walk
from tilenpu_dialects import syntax

ROW = "tensor<8xf32>"


@pytest.fixture
def kernel():
    with tilenpu_dialects.context():
        modules = []

        def parse(body):
            constants = "".join(f"%c{k} = arith.constant {k} : index\n" for k in (0, 1, 4, 8, 64))
            text = f"""func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %n: index, %w: i32)
                attributes {{tile.kernel}} {{ {constants} {body}\n return }}"""
            modules.append(syntax.parse(text, "test"))
            return modules[-1].body.operations[0]

        yield parse


def copy(source="%c0", target="%c0", strides="%c1", type=ROW, into="%x"):
    return f"""%t = tile.load %x[{source}] strides[{strides}] : memref<?xf32> -> {type}
        tile.store %t, {into}[{target}] strides[{strides}] : {type}, memref<?xf32>"""


def accesses(function):
    return [*walk(function, "tile.load"), *walk(function, "tile.store")]


def test_a_loop_stands_for_all_its_iterations(kernel):
    function = kernel(f"""scf.for %i = %c0 to %c64 step %c8 {{
        %next = arith.addi %i, %c8 : index
        {copy("%i", "%next")} }}""")
    hazards, (load, store) = Hazards(function), accesses(function)
    [loop] = walk(function, "scf.for")
    assert not hazards.conflict(load, store)
    assert hazards.conflict(load, store, across=[loop])
    assert hazards.conflict(load, loop)


@pytest.mark.parametrize(
    ("strides", "type", "axis", "meet"),
    [
        ("%c1", ROW, 0, False),
        ("%n", ROW, 0, False),
        ("%c0", ROW, 0, True),
        ("%c8, %c1", "tensor<4x8xf32>", 1, False),
        ("%c4, %c1", "tensor<4x8xf32>", 0, True),
        ("%c4, %c1", "tensor<4x8xf32>", 1, True),
        ("%c0, %c1", "tensor<4x8xf32>", 1, False),
    ],
)
def test_parts_of_an_update_in_place_meet_if_addresses_repeat(kernel, strides, type, axis, meet):
    function = kernel(copy(strides=strides, type=type))
    assert Hazards(function).parts_conflict(*accesses(function), (axis, axis)) == meet


def test_questions_without_an_answer_are_refused(kernel):
    function = kernel(copy())
    hazards, (load, store) = Hazards(function), accesses(function)
    with pytest.raises(ValueError, match="no axis 1"):
        hazards.parts_conflict(load, store, (1, 0))
    with pytest.raises(TypeError, match="expected a"):
        hazards.is_overwritten(store, load)
    with pytest.raises(ValueError, match="not after the load"):
        hazards.is_overwritten(load, walk(function, "arith.constant")[0])


def test_a_memref_is_followed_through_a_region_that_no_analysis_knows(kernel):
    function = kernel(f"""%last = affine.for %i = 0 to 4 iter_args(%z = %x) -> memref<?xf32> {{
        {copy(into="%z")}
        affine.yield %z : memref<?xf32> }}""")
    load, store = accesses(function)
    assert Hazards(function).conflict(load, store)
    assert load.base in Aliasing(function).roots(store.base)


def test_shifts_that_keep_the_low_bits_are_not_undone(kernel):
    function = kernel("""%by = arith.constant 24 : i32
        %up = arith.shli %w, %by : i32
        %byte = arith.shrsi %up, %by : i32""")
    [up], [byte] = walk(function, "arith.shli"), walk(function, "arith.shrsi")
    assert symbolic(byte.result, wraps=False) != symbolic(up.operands[0])


def test_the_index_of_an_unsigned_loop_may_wrap(kernel):
    function = kernel("""%zero = arith.constant 0 : i32
        %six = arith.constant 6 : i32
        scf.for unsigned %i = %zero to %w step %six : i32 {}""")
    [loop] = walk(function, "scf.for")
    assert symbolic(loop.induction_variable).factor == 2
