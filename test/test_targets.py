import pytest

import tilenpu_dialects
from tilenpu import CompileError
from tilenpu._targets import declare_target, target_named, target_of
from tilenpu_dialects import syntax


@pytest.mark.parametrize(
    ("name", "chip", "vector_cores", "ub_size"),
    [
        ("Ascend910B", "Ascend910B1", 48, 196608),
        ("Ascend910B4", "Ascend910B4", 40, 196608),
        ("Ascend910_9391", "Ascend910_9391", 48, 196608),
        ("Ascend910_9362", "Ascend910_9362", 40, 196608),
        ("Ascend950", "Ascend950PR_9589", 64, 253952),
        ("Ascend950DT_950x", "Ascend950DT_950x", 16, 253952),
    ],
)
def test_figures(name, chip, vector_cores, ub_size):
    target = target_named(name)
    assert (target.name, target.vector_cores, target.ub_size) == (chip, vector_cores, ub_size)


def test_unknown_name_gets_advice():
    with pytest.raises(CompileError, match=r"unknown target 'ascend910B3'.*'Ascend910B3'"):
        target_named("ascend910B3")


def test_a_declared_target_survives_printing():
    with tilenpu_dialects.context():
        module = syntax.parse("func.func @f() { return }", "f.mlir")
        assert target_of(module.operation).name == "Ascend910B1"
        declare_target(module.operation, target_named("Ascend910B3"))
        again = syntax.parse(syntax.print_op(module.operation), "f.mlir")
        assert target_of(again.body.operations[0]).name == "Ascend910B3"
