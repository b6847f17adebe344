"""What each op declares must reach every analysis of memory."""

from pathlib import Path

import pytest

import tilenpu_dialects
from tilenpu._analysis.dependences import History
from tilenpu._analysis.pipes import pipe_accesses
from tilenpu._analysis.steps import Steps
from tilenpu.analysis import Dependences, Hazards, accesses
from tilenpu.dialects import Dialect, Effect, Op, Operand, ir
from tilenpu.passes import walk
from tilenpu_dialects import syntax

DIALECT_TESTS = Path(__file__).parents[1] / "dialects"
GLOBAL = "memref<8xf32, #hivm.address_space<gm>>"
ALLOCATION = f"%x = memref.alloc() : {GLOBAL}"
OTHERS = f"""func.func @f(%g: {GLOBAL}, %a: memref<8xf32>, %b: memref<8xf32>, %c: memref<8xf32>) {{
  outlined.call @f ins(%a : memref<8xf32>) updates(%g : {GLOBAL}) outs(%b : memref<8xf32>)
  outlined.call @f ins(%a : memref<8xf32>) {{fence}}
  hfusion.store ins(%a : memref<8xf32>) outs(%b : memref<8xf32>)
  return
}}"""


class Probe(Dialect, name="probe"):
    """Ops that access one memref, to see what they are ordered with."""


class ReadOp(Op, dialect=Probe, name="read"):
    memref = Operand()

    def effects(self):
        return [(Effect.READ, self.memref)]


class WriteOp(Op, dialect=Probe, name="write"):
    memref = Operand()

    def effects(self):
        return [(Effect.WRITE, self.memref)]


@pytest.fixture(scope="module")
def samples():
    """Every use of an op in the dialects' round-trip tests, by name."""
    found, modules = {}, []
    with tilenpu_dialects.context():
        for whole in [*(path.read_text() for path in DIALECT_TESTS.rglob("*.mlir")), OTHERS]:
            for text in whole.split("// -----"):
                if "expected-" not in text:
                    modules.append(syntax.parse(text, "test"))
                    for op in walk(modules[-1].operation, Op):
                        found.setdefault(op.operation.name, []).append(op)
        yield found


def alone(op):
    """A module with a copy of the op on arguments, and one more array in global memory."""
    module = syntax.parse(f"func.func @f(%other: {GLOBAL}) {{ return }}", "test")
    [function] = module.body.operations
    block = function.regions[0].blocks[0]
    copy = op.operation.clone(ip=ir.InsertionPoint.at_block_begin(block)).opview
    for position, operand in enumerate(copy.operands):
        copy.operands[position] = block.add_argument(operand.type, op.location)
    return module, function, copy


def ordered_by(function, op, probe):
    """For each analysis, whether it keeps the probe after the op."""
    steps, history = Steps(function, lambda _: ["AIV"]), History(period=2)
    by_op = {each: step for step, each in steps.ops.items()}
    for access in by_op[op].own if op in by_op else ():
        history.record(access, access.cells(steps.root, 0), 0)
    dependences = Dependences(function, arguments_alias=False).of(probe)
    return {
        "dependences": any(each.source == op for each in dependences),
        "hazards": Hazards(function).conflict(op, probe),
        "synchronisation": any(
            history.sources(a, a.cells(steps.root, 0)) for a in by_op[probe].own
        ),
    }


def check(sample):
    _module, function, op = alone(sample)
    declared = list(op.effects())
    other = function.regions[0].blocks[0].arguments[0]
    memrefs = [value for value in op.operands if isinstance(value.type, ir.MemRefType)]
    for memref in (*memrefs, other):
        named = {effect for effect, on in declared if on is not None and on == memref}
        vague = {effect for effect, on in declared if on is None}
        effects = (named | vague) & {Effect.READ, Effect.WRITE}
        if memref != other:
            is_kept_alive = any(each.memref == memref for each in pipe_accesses(op))
            assert is_kept_alive == bool(effects), "the memory planner"
        if Effect.FENCE in vague and memref == other:
            effects = {Effect.WRITE}
        elif Effect.FENCE in vague and not effects:
            continue  # which analyses order a fence with on-chip memory is up to them
        for kind, expected in ((WriteOp, bool(effects)), (ReadOp, Effect.WRITE in effects)):
            with ir.InsertionPoint.after(op):
                probe = kind(memref)
            found = ordered_by(function, op, probe)
            probe.erase()
            if expected or not (op.regions or Effect.FENCE in vague):
                assert found == dict.fromkeys(found, expected), f"{kind.__name__} of {memref.type}"
    if not op.regions:
        assert bool(accesses(op)) == any(
            e not in (Effect.ALLOCATE, Effect.STATE) for e, _ in declared
        )


@pytest.mark.parametrize("dialect", tilenpu_dialects.DIALECTS)
def test_declared_effects_reach_each_analysis(samples, dialect):
    tilenpu_dialects.load_named_in(f"{dialect}.")
    for kind in Dialect.registry[dialect].operations:
        name = kind.OPERATION_NAME
        if name not in samples:
            assert kind.effects is Op.effects, f"add a use of {name} to OTHERS"
            [array] = (template := syntax.parse(ALLOCATION, "test")).body.operations
            ir.Operation.create(name, operands=[array.result], ip=ir.InsertionPoint(template.body))
            check(template.body.operations[1])
        by_types = {tuple(v.type for v in op.operands): op for op in samples.get(name, ())}
        for sample in by_types.values():
            try:
                check(sample)
            except AssertionError as error:
                error.add_note(f"for {sample}")
                raise


def test_an_op_that_nobody_lists_reads_and_writes_everything():
    with tilenpu_dialects.context():
        module = syntax.parse(
            f"func.func @f(%x: {GLOBAL}) {{ llvm.fence seq_cst\n return }}", "test"
        )
        [function] = module.body.operations
        block = function.regions[0].blocks[0]
        with ir.InsertionPoint.after(op := block.operations[0]):
            found = ordered_by(function, op, ReadOp(block.arguments[0]))
        assert all(found.values()), found
