"""Kernels that divide a program between its two vector cores themselves."""

from __future__ import annotations

from dataclasses import dataclass

from tilenpu import _ir
from tilenpu._analysis.control_flow import inputs_of, slots_of, terminator
from tilenpu._builders.carried import pass_on, with_more_results
from tilenpu._driver import Pass
from tilenpu._frontends.triton.calls import functions_of
from tilenpu._frontends.triton.operations import GRID_BARRIER
from tilenpu._frontends.triton.ranks import ADD, BARRIER_ALL, SET, WAIT
from tilenpu._ir.arith import predicate_of
from tilenpu._support.errors import UnsupportedError
from tilenpu_dialects import tt
from tilenpu_dialects.mlir import ir

SUB_VECTOR_ID = "__tilenpu_sub_vector_id"
"""The external function that gives the core's number. With an operand of 0, it is 0 in a kernel
that has no other call of it."""

_BARRIERS = {GRID_BARRIER: "sync_block_all", BARRIER_ALL: "barrier_all"}
_CONTROLS = {"scf.for": 3, "scf.if": 1, "scf.while": 0}
"""How many of the operands choose the way."""


@dataclass(frozen=True)
class UnrollSubVectors(Pass, name="tt-unroll-sub-vectors"):
    """Repeats what depends on Triton-Ascend's `sub_vec_id` for each of the two vector cores.

    The two take turns op by op, and a loop or a branch that they run differently is one turn.
    The first goes first, unless it waits for a signal in a branch in which the second sends one.

    Expects: no calls.
    Guarantees: no op asks for the number of a vector core.
    """

    def run(self, module: ir.Operation) -> None:
        if not _calls_of(SUB_VECTOR_ID, module):
            return
        for function in functions_of(module).values():
            questions = _calls_of(SUB_VECTOR_ID, function)
            is_divided = any(_ir.constant_of(op.operands[0]) for op in questions)
            twins = {}
            for op in questions:
                with _ir.before(op):
                    first, second = (_ir.constant(core, op.result.type) for core in (0, 1))
                _ir.replace(op, first)
                twins[first] = second
            if is_divided:
                _Unroller(function, twins).unroll(*_ir.blocks_of(function))


def _calls_of(symbol: str, root: ir.Operation | ir.OpView) -> list[ir.OpView]:
    return [op for op in _ir.find(root, tt.ExternElementwiseOp) if op.symbol == symbol]


def _name_if_counted(op: ir.OpView) -> str | None:
    """Of an op that has another effect if it is done twice."""
    if isinstance(op, tt.ExternElementwiseOp):
        return "notify that adds" if op.symbol == ADD else None
    return "atomic" if isinstance(op, tt.AtomicRMWOp | tt.AtomicCASOp) else None


def _second_goes_first(op: ir.OpView) -> bool:
    """Whether the first core's arm of a branch on its number waits before it sends anything, and
    the other arm sends before it waits."""
    test = _ir.producer(op.operands[0]) if _ir.name_of(op) == "scf.if" else None
    if test is None or _ir.name_of(test) != "arith.cmpi" or predicate_of(test) not in ("eq", "ne"):
        return False
    lhs, rhs = map(_number, test.operands)
    if lhs is None or rhs is None:
        return False
    arms = [_first_signal_op(block) for block in _ir.blocks_of(op)]
    is_taken = (lhs == rhs) == (predicate_of(test) == "eq")
    return (arms if is_taken else arms[::-1]) in ([WAIT, SET], [WAIT, ADD])


def _number(value: ir.Value) -> float | None:
    op = _ir.producer(value)
    if _ir.name_of(op) in ("arith.extsi", "arith.extui", "arith.trunci"):
        return _number(value.owner.operands[0])
    return _ir.constant_of(value)


def _first_signal_op(block: ir.Block) -> str | None:
    ops = (each for op in block.operations for each in (op, *_ir.walk(op)))
    symbols = (op.symbol for op in ops if isinstance(op, tt.ExternElementwiseOp))
    return next((symbol for symbol in symbols if symbol in (WAIT, SET, ADD)), None)


class _Unroller:
    """The ops that are there become the first core's, and `_twins` has the second's values."""

    def __init__(self, function: ir.OpView, twins: dict[ir.Value, ir.Value]) -> None:
        self._twins = twins
        self._differing = set(twins)
        count = 0
        while count != (count := len(self._differing)):
            self._spread(*_ir.blocks_of(function))

    def _is_repeated(self, op: ir.OpView) -> bool:
        if (count := _CONTROLS.get(_ir.name_of(op))) is None:
            return any(map(self._differs, inputs_of(op)))
        chooser = op if count else terminator(_ir.blocks_of(op)[0])
        return any(map(self._differs, list(chooser.operands)[: count or 1]))

    def _differs(self, value: ir.Value) -> bool:
        return value in self._differing or value in self._twins

    def _spread(self, block: ir.Block) -> None:
        for op in block.operations:
            if _ir.name_of(op) in _CONTROLS:
                for inner in _ir.blocks_of(op):
                    self._spread(inner)
                for slot in slots_of(op):
                    if any(self._differs(source.value) for source in slot.sources):
                        self._differing.update(slot.targets)
            if self._is_repeated(op):
                self._differing.update(op.results)

    def unroll(self, block: ir.Block) -> None:
        for op in list(block.operations)[:-1]:
            if self._is_repeated(op):
                for symbol, name in _BARRIERS.items():
                    for barrier in _calls_of(symbol, op):
                        where = "a loop or a branch that depends on sub_vec_id"
                        raise UnsupportedError.at(barrier, f"{name} cannot be in {where}")
                with (_ir.before if _second_goes_first(op) else _ir.after)(op):
                    _ir.clone(op, self._twins)
            elif _ir.name_of(op) in _CONTROLS:
                self._carry_twins(op)
            elif counted := _name_if_counted(op):
                message = (
                    f"each vector core would do this {counted}; put it under `if sub_vec_id() == 0`"
                )
                raise UnsupportedError.at(op, message)

    def _carry_twins(self, old: ir.OpView) -> None:
        def twins_of(values: list[ir.Value], places: list[int]) -> list[ir.Value]:
            return [self._twins.get(values[place], values[place]) for place in places]

        def places_in(values: list[ir.Value]) -> list[int]:
            return [place for place, value in enumerate(values) if self._differs(value)]

        name, results = _ir.name_of(old), list(old.results)
        leaving = places_in(results)
        entering = (
            places_in(list(_ir.blocks_of(old)[0].arguments)) if name == "scf.while" else leaving
        )
        initial = (
            [] if name == "scf.if" else twins_of(list(old.operands)[_CONTROLS[name] :], entering)
        )
        self._differing.difference_update(results)  # which are about to be erased
        new = with_more_results(old, initial, [results[place].type for place in leaving])
        for number, block in enumerate(_ir.blocks_of(new)):
            is_test = name == "scf.while" and number == 0
            arguments = list(block.arguments)[name == "scf.for" :]
            for place in () if name == "scf.if" else entering if is_test else leaving:
                self._twins[arguments[place]] = block.add_argument(
                    arguments[place].type, new.location
                )
            self.unroll(block)
            passed = list(terminator(block).operands)[is_test:]
            pass_on(block, twins_of(passed, leaving if is_test else entering))
        for number, place in enumerate(leaving):
            self._twins[new.results[place]] = new.results[len(results) + number]
