"""Rules for the scalar unit: arithmetic, single elements of memory, and queries."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tilenpu._analysis.control_flow import may_poll
from tilenpu._ir import before, build, constant_of, is_used, name_of, users, walk
from tilenpu._ir.arith import Expr
from tilenpu._native import Role, Space
from tilenpu._simulator.lowering import words
from tilenpu._simulator.lowering.function import FunctionLowering, refuse, rule
from tilenpu._simulator.lowering.words import Word, either, select, value_of, word_of
from tilenpu_dialects import hivm
from tilenpu_dialects.mlir import ir

_QUERIES = {
    "hivm.hir.get_block_idx": "block_index",
    "hivm.hir.get_block_num": "block_count",
    "hivm.hir.get_sub_block_idx": "sub_block_index",
    "hivm.hir.get_sub_block_num": "sub_block_count",
}
_SIGNED_DIVISIONS = ("arith.divsi", "arith.remsi", "arith.ceildivsi", "arith.floordivsi")
_UNSIGNED_DIVISIONS = ("arith.divui", "arith.remui", "arith.ceildivui")


def _is_8_bit_float(value: ir.Value) -> bool:
    type = value.type
    return isinstance(type, ir.FloatType) and bool(type.width == 8)


@rule("arith", "math", "ub.poison")
def _arithmetic(lowering: FunctionLowering, op: ir.OpView) -> None:
    moves = name_of(op) in ("arith.constant", "arith.bitcast", "ub.poison")
    if not moves and any(map(_is_8_bit_float, (*op.operands, *op.results))):
        raise refuse(op, "on 8-bit floats")
    if moves and isinstance(op.results[0].type, ir.MemRefType):
        raise refuse(op, "on memrefs")
    lowering.keep()
    if not words.is_(undefined := lowering.undefined_in(op.operands), 0):
        lowering.undefined.update(dict.fromkeys(op.results, undefined))


@rule(*_SIGNED_DIVISIONS, *_UNSIGNED_DIVISIONS)
def _division(lowering: FunctionLowering, op: ir.OpView) -> None:
    """The host traps where the chip does not, so such a division is by one instead."""
    _arithmetic(lowering, op)
    if constant_of(op.operands[1]) not in (None, 0, -1):
        return
    dividend, divisor = map(Expr, op.operands)
    traps = divisor.compare("eq", 0)
    if name_of(op) in _SIGNED_DIVISIONS:
        width = 64 if divisor.element == "index" else divisor.width
        is_lowest = dividend.compare("eq", -(1 << width - 1))
        traps = traps.apply("arith.ori", is_lowest.apply("arith.andi", divisor.compare("eq", -1)))
    op.operands[1] = traps.select(divisor.like(1), divisor).value


@rule("arith.andi", "arith.ori")
def _logic(lowering: FunctionLowering, op: ir.OpView) -> None:
    """An initialised false settles an `and`, and a true an `or`, whatever the other side is."""
    if str(op.results[0].type) != "i1" or not lowering.loads_scalars:
        return _arithmetic(lowering, op)
    lowering.keep()
    (left, right), undefined = op.operands, lowering.undefined
    parts = []
    for this, other in ((left, right), (right, left)):
        passed, settled = undefined.get(this, 0), undefined.get(other, 0)
        when_other_is = (passed, settled) if name_of(op) == "arith.andi" else (settled, passed)
        parts.append(words.multiply(passed, select(other, *when_other_is)))
    undefined[op.results[0]] = either(parts)
    return None


@rule("arith.select")
def _select(lowering: FunctionLowering, op: ir.OpView) -> None:
    condition, *choices = op.operands
    undecided = lowering.undefined_in([condition])
    if choices[0] not in lowering.views:
        lowering.keep()
        chosen = select(condition, *(lowering.undefined_in([choice]) for choice in choices))
        lowering.undefined[op.results[0]] = either([undecided, chosen])
        return
    first, second = (lowering.views[choice] for choice in choices)
    merged = [select(condition, *pair) for pair in zip(first.words(), second.words(), strict=True)]
    undefined = either([undecided, select(condition, first.undefined, second.undefined)])
    room = min(first.buffer_size, second.buffer_size)
    lowering.views[op.results[0]] = replace(first.with_words(merged, undefined), buffer_size=room)


@rule(*_QUERIES)
def _query(lowering: FunctionLowering, op: ir.OpView) -> None:
    lowering.define(op.results[0], lowering.sites.call(_QUERIES[name_of(op)]))


def _element(
    lowering: FunctionLowering,
    op: ir.OpView,
    role: Role,
    place: Sequence[ir.Value],
    exchanges: bool = False,
) -> list[Word]:
    """The site, region, address and offset of the element that a memref and indices name."""
    memref, *indices = place
    view = lowering.views[memref]
    if role is Role.ATOMIC and view.space is not Space.GM:
        raise refuse(op, "outside global memory")
    undefined = either([view.undefined, lowering.undefined_in(indices)])
    lowering.require_defined(op, "the address", undefined)
    offset = words.add(view.offset, words.dot(map(word_of, indices), view.strides))
    element = replace(view, offset=offset, sizes=[], strides=[])
    facts = any(map(is_used, op.results)), exchanges
    site = lowering.sites.add(op, operands=[(role, element)], parameters=list(map(int, facts)))
    return [site, *element.words()]


@rule("memref.alloca")
def _alloca(lowering: FunctionLowering, op: ir.OpView) -> None:
    """The vendor's compiler keeps its counters on the stack."""
    type = op.result.type
    accesses = all(
        name_of(user) in ("memref.load", "memref.store")
        and all(constant_of(index) == 0 for index in user.indices)
        for user in users(op.result)
    )
    if type.memory_space is not None or set(type.shape) - {1} or not accesses:
        raise refuse(op, "unless it is one scalar that is only loaded and stored")
    lowering.cells[op.result] = (lowering.new_slot(), lowering.new_slot())
    for slot in lowering.cells[op.result]:
        words.store(slot, -1)


@rule("memref.load")
def _load(lowering: FunctionLowering, op: ir.OpView) -> None:
    if op.operands[0] in lowering.cells:
        lowering.define(op.results[0], *map(words.load, lowering.cells[op.operands[0]]))
        return
    in_while = may_poll(op)
    polls = lowering.views[op.operands[0]].space is Space.GM and in_while
    place = _element(lowering, op, Role.POLL if polls else Role.READ, list(op.operands))
    loaded = lowering.sites.call("load", *place)
    lowering.define(op.results[0], words.field_of(loaded, 0), words.field_of(loaded, 1))


@rule("memref.store")
def _store(lowering: FunctionLowering, op: ir.OpView) -> None:
    value, *place = op.operands
    if place[0] in lowering.cells:
        bits, undefined = lowering.cells[place[0]]
        words.store(bits, word_of(value))
        words.store(undefined, lowering.undefined_in([value]))
        return
    element = _element(lowering, op, Role.WRITE, place)
    lowering.sites.call("store", *element, word_of(value), lowering.undefined_in([value]))


@rule("memref.atomic_rmw")
def _atomic_rmw(lowering: FunctionLowering, op: ir.OpView) -> None:
    from tilenpu_dialects.mlir import arith

    value, *place = op.operands
    kind = arith.AtomicRMWKind(op.attributes["kind"].value).name
    element = _element(lowering, op, Role.ATOMIC, place, exchanges=kind == "assign")
    old = lowering.sites.call("begin_atomic", *element, lowering.undefined_in([value]))
    if kind != "assign":
        name = f"arith.{kind}i" if kind in ("maxs", "maxu", "mins", "minu") else f"arith.{kind}"
        value = build(name, [value_of(old, value.type), value], value.type)
    lowering.sites.call("end_atomic", *element, word_of(value))
    lowering.define(op.results[0], old)


@rule("memref.generic_atomic_rmw")
def _generic_atomic_rmw(lowering: FunctionLowering, op: ir.OpView) -> None:
    block = op.regions[0].blocks[0]
    # A loop could give up the core's turn while it holds off every other atomic.
    if any(nested.regions for nested in walk(op)):
        raise refuse(op, "with control flow in its body")
    *body, terminator = block.operations
    element = _element(lowering, op, Role.ATOMIC, list(op.operands))
    undefined = lowering.undefined_in(value for nested in walk(op) for value in nested.operands)
    old = lowering.sites.call("begin_atomic", *element, undefined)
    lowering.define(block.arguments[0], old)
    for nested in body:
        nested.move_before(op)
    lowering.lower(body)
    with before(op):
        lowering.sites.call("end_atomic", *element, word_of(terminator.operands[0]))
        lowering.define(op.results[0], old)


@rule("memref.copy")
def _copy(lowering: FunctionLowering, op: ir.OpView) -> None:
    source, target = map(lowering.operand, op.operands)
    lowering.issue(op, "copy", [(Role.READ, source), (Role.WRITE, target)], pipe=hivm.Pipe.S)


@rule(hivm.DCCIOp)
def _invalidate(lowering: FunctionLowering, op: hivm.DCCIOp) -> None:
    lowering.issue(op, "dcci", pipe=hivm.Pipe.S)


@rule("cf.assert")
def _assert(lowering: FunctionLowering, op: ir.OpView) -> None:
    condition = [(Role.READ, lowering.operand(op.operands[0]))]
    lowering.issue(op, "assert", condition, pipe=hivm.Pipe.S, text=op.attributes["msg"].value)


@rule(
    hivm.SetFFTSBaseAddrOp,
    hivm.SetMaskNormOp,
    hivm.SetCtrlOp,
    hivm.InitDebugOp,
    hivm.FinishDebugOp,
)
def _no_effect(lowering: FunctionLowering, op: ir.OpView) -> None:
    """Hints, and set-up that the simulator does not need."""
