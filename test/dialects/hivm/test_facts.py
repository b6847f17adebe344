"""What passes ask of HIVM ops, and how they build them."""

import pytest

from tilenpu_dialects import context, erase, hivm, syntax
from tilenpu_dialects.base import Effect
from tilenpu_dialects.hivm import Pipe
from tilenpu_dialects.mlir import ir, passmanager

KERNEL = """
!ub = memref<4x64xf32, #hivm.address_space<ub>>
!column = memref<4x1xf32, #hivm.address_space<ub>>
!gm = memref<4x64xf32, #hivm.address_space<gm>>
!l1 = memref<1x1x16x16xf16, #hivm.address_space<cbuf>>
!l0c = memref<1x1x16x16xf32, #hivm.address_space<cc>>
func.func @f(%u: !ub, %c: !column, %g: !gm, %a: !l1, %acc: !l0c, %t: tensor<8xf32>,
             %p: i1, %n: index, %h: f16) {
  hivm.hir.vadd ins(%u, %c : !ub, !column) outs(%u : !ub) broadcast = [1]
  hivm.hir.store ins(%u : !ub) outs(%g : !gm) atomic = <add>
  hivm.hir.mmadL1 ins(%a, %a, %p, %n, %n, %n : !l1, !l1, i1, index, index, index) outs(%acc : !l0c)
  hivm.hir.vbrc ins(%h : f16) outs(%a : !l1)
  %0 = hivm.hir.vexp ins(%t : tensor<8xf32>) outs(%t : tensor<8xf32>) -> tensor<8xf32>
  return
}
"""


@pytest.fixture
def module():
    with context():
        yield syntax.parse(KERNEL, "kernel.mlir")


def first(module, op_class):
    body = module.body.operations[0].regions[0].blocks[0]
    return next((op for op in body if isinstance(op, op_class)), None)


def summary(op):
    return [(access.position, access.reads, access.writes, access.pipe) for access in op.accesses()]


def test_an_atomic_store_reads_its_output(module):
    assert summary(first(module, hivm.StoreOp)) == [
        (0, True, False, Pipe.MTE3),
        (1, True, True, Pipe.MTE3),
    ]


def test_the_cube_reads_and_writes_on_different_pipes(module):
    assert summary(first(module, hivm.MmadL1Op)) == [
        (0, True, False, Pipe.MTE1),
        (1, True, False, Pipe.MTE1),
        (6, True, True, Pipe.M),
    ]


def test_filling_l1_is_the_cubes_work(module):
    fill = first(module, hivm.VBrcOp)
    assert (fill.core_type, fill.pipe) == (hivm.CoreType.CUBE, Pipe.MTE2)


def test_a_barrier_of_the_ticket_lock_is_a_fence_on_the_vector_core(module):
    with ir.InsertionPoint(first(module, hivm.VAddOp)), ir.Location.unknown():
        barrier = hivm.PipeBarrierOp(pipe=Pipe.ALL)
    assert barrier.core_type is hivm.CoreType.CUBE_OR_VECTOR
    assert (Effect.FENCE, None) not in barrier.effects()
    barrier.attributes[barrier.TICKET] = ir.StringAttr.get("inside")
    assert barrier.core_type is hivm.CoreType.VECTOR
    assert (Effect.FENCE, None) in barrier.effects()


def test_a_broadcast_input_cannot_be_overwritten(module):
    add = first(module, hivm.VAddOp)
    assert [add.may_overwrite(source) for source in add.src] == [True, False]


def test_mlir_removes_only_ops_without_effects(module):
    passmanager.PassManager.parse("builtin.module(canonicalize)").run(module.operation)
    assert first(module, hivm.VExpOp) is None
    assert first(module, hivm.VAddOp) is not None


def test_rebuild_adds_a_scratch_buffer(module):
    add = first(module, hivm.VAddOp)
    with ir.InsertionPoint(add):
        scratch = ir.Operation.create("ub.poison", [add.scratch_type()])
        rebuilt = add.rebuild(temp_buffer=scratch)
    assert (rebuilt.broadcast, rebuilt.src) == ((1,), add.src)
    assert summary(rebuilt)[-1] == (3, False, True, Pipe.V)
    assert module.operation.verify()


def test_erasing_a_used_op_is_an_error_and_no_crash(module):
    exp = first(module, hivm.VExpOp)
    with ir.InsertionPoint.after(exp):
        assert hivm.VLnOp(src=[exp], dst=[exp]).result.type == exp.result.type
    with pytest.raises(ValueError, match=r"'hivm\.hir\.vln' still uses its result"):
        erase(exp)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [({}, "needs 'pipe'"), ({"pipe": Pipe.V, "pype": 1}, "has no field 'pype'")],
)
def test_builders_check_their_keywords(keywords, message):
    with context(), pytest.raises(TypeError, match=message):
        hivm.PipeBarrierOp(**keywords)
