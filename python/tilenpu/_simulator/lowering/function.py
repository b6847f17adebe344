"""Lowers one function, through a table of rules."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from tilenpu._analysis.layout import is_row_major, static_layout
from tilenpu._hivm.abi import runs_on_cube
from tilenpu._ir import before, build, constant, name_of, walk
from tilenpu._native import Pipe, Role
from tilenpu._simulator.lowering import words
from tilenpu._simulator.lowering.sites import Operand, Sites
from tilenpu._simulator.lowering.views import (
    Immediate,
    View,
    row_major_strides,
    scalar_type,
    type_and_space,
)
from tilenpu._simulator.lowering.words import Word, either, is_static, value_of, word_of
from tilenpu._simulator.scalar_work import scalar_work
from tilenpu._support.errors import UnsupportedError
from tilenpu._targets import target_of
from tilenpu_dialects import erase, hivm
from tilenpu_dialects.mlir import ir

if TYPE_CHECKING:
    from tilenpu._native import Function

Rule: TypeAlias = Callable[["FunctionLowering", Any], None]
"""Builds, ahead of an op, the code that stands for it."""

_AnyRule = TypeVar("_AnyRule", bound=Rule)

RULES: dict[str, Rule] = {}
"""By op name, or by dialect for the ops that have no rule of their own."""


def rule(*ops: str | type[ir.OpView]) -> Callable[[_AnyRule], _AnyRule]:
    """Registers a rule for op classes or names. The op is erased unless the rule `keep`s it."""

    def register(function: _AnyRule) -> _AnyRule:
        for op in ops:
            RULES[op if isinstance(op, str) else op.OPERATION_NAME] = function
        return function

    return register


def refuse(op: ir.OpView, what: str = "") -> UnsupportedError:
    message = f"the simulator cannot execute '{name_of(op)}' {what}"
    return UnsupportedError.at(op, message.rstrip())


class FunctionLowering:
    """What the rules build with.

    Each scalar that may have come from memory has a companion word in `undefined`, which at run
    time is not zero if the value is uninitialised. Without the checker it is always zero.
    """

    def __init__(self, function: ir.OpView, sites: Sites, is_mixed: bool) -> None:
        self.sites = sites
        self.target = target_of(function)
        self.is_mixed = is_mixed
        self.views: dict[ir.Value, View] = {}
        self.cells: dict[ir.Value, tuple[ir.Value, ir.Value]] = {}
        """For each scalar on the stack: slots for its bits, and if it is uninitialised."""
        self.undefined: dict[ir.Value, Word] = {}
        self.loads_scalars = any(name_of(op) == "memref.load" for op in walk(function))
        self.is_cube = runs_on_cube(function)
        self.array_count = 0
        self.symbols = ir.SymbolTable(function.parent)
        self._function = function
        self._body = function.regions[0].blocks[0]
        self._dead: list[ir.OpView] = []

    def run(self) -> str:
        """Moves the lowered function to the module of the sites, and returns its symbol."""
        ops = list(self._body.operations)
        site = self.sites.add(self._function, parameters=scalar_work(self._function))
        with before(ops[0]):
            self._read_arguments()
            self.sites.call("iterate_for", site)
        self.lower(ops)
        for op in reversed(self._dead):
            erase(op)
        for _ in range(len(self._body.arguments)):
            self._body.erase_argument(0)
        # No C symbol has a dot, so a kernel may be called anything.
        symbol = f"kernel.{self._function.attributes['sym_name'].value}".replace("\0", "\\00")
        attributes = {
            "sym_name": ir.StringAttr.get(symbol),
            "function_type": ir.TypeAttr.get(ir.Type.parse("!llvm.func<void ()>")),
            # These select LLVM's fast code generator.
            "optimize_none": ir.UnitAttr.get(),
            "no_inline": ir.UnitAttr.get(),
        }
        with ir.InsertionPoint(self.sites.module.body), self._function.location:
            lowered = ir.Operation.create("llvm.func", attributes=attributes, regions=1)
        self._body.append_to(lowered.regions[0])
        return symbol

    def lower(self, ops: Iterable[ir.OpView]) -> None:
        for op in ops:
            name = name_of(op)
            found = RULES.get(name) or RULES.get(name.partition(".")[0])
            if found is None:
                raise refuse(op)
            for result in op.results:
                if not isinstance(result.type, ir.MemRefType):
                    scalar_type(result.type, result)
            self._dead.append(op)
            with before(op):
                found(self, op)

    def keep(self) -> None:
        """Leaves the op that is being lowered in place. Call it before lowering any other."""
        self._dead.pop()

    def define(self, result: ir.Value, word: Word, undefined: Word = 0) -> None:
        """Gives a scalar result of the op that is being lowered its value."""
        value = value_of(word, result.type)
        result.replace_all_uses_with(value)
        self.undefined[value] = undefined

    def undefined_in(self, values: Iterable[ir.Value]) -> Word:
        return either(self.undefined.get(value, 0) for value in values)

    def require_defined(self, op: ir.OpView, what: str, undefined: Word) -> None:
        """Has the checker report `what` of `op` if `undefined` is not zero."""
        if not words.is_(undefined, 0):
            self.sites.call("require_defined", self.sites.add(op, text=what), undefined)

    def operand(self, value: ir.Value) -> View | Immediate:
        if value in self.views:
            return self.views[value]
        type = scalar_type(value.type, value)
        return Immediate(type, word_of(value), self.undefined.get(value, 0))

    def parameter(self, op: ir.OpView, value: ir.Value | None, default: int = 0) -> Word:
        """A scalar operand that steers an instruction, and so must be initialised."""
        if value is None:
            return default
        self.require_defined(op, "an operand", self.undefined.get(value, 0))
        return word_of(value)

    def issue(
        self,
        op: ir.OpView,
        operation: str,
        operands: Sequence[Operand] = (),
        parameters: Sequence[Word] = (),
        *,
        pipe: hivm.Pipe | None = None,
        text: str = "",
    ) -> None:
        """Issues an `operation` of the device library, by default on the op's own pipe."""
        views = [operand for _, operand in operands if isinstance(operand, View)]
        self.require_defined(op, "an address", either(view.undefined for view in views))
        on = Pipe[(pipe or op.pipe).name]
        site = self.sites.add(op, operation, on, operands, parameters, text)
        every = [*(word for _, operand in operands for word in operand.words()), *parameters]
        dynamic = [word for word in every if not is_static(word)]
        self.sites.call("issue", site, *dynamic, alias=f"hivm.{operation}")

    def call(self, op: ir.OpView, function: Function) -> None:
        """Issues a call on pipe V, with the `words()` of each of the op's operands."""
        operands = [self.operand(value) for value in op.operands]
        views = [operand for operand in operands if isinstance(operand, View)]
        self.require_defined(op, "an address", either(view.undefined for view in views))
        arguments = [word for operand in operands for word in operand.words()]
        site = self.sites.add_call(op, function, arguments)
        dynamic = [word for word in arguments if not is_static(word)]
        self.sites.call("issue", site, *dynamic, alias="hivm.call")

    def compute(
        self,
        op: hivm.StructuredOp,
        operation: str,
        inputs: Sequence[ir.Value | View | Immediate],
        outputs: Sequence[ir.Value | View | Immediate],
        parameters: Sequence[Word] = (),
    ) -> None:
        """Issues an operation that reads, writes and leaves garbage in the op's temp_buffer."""
        temporary = getattr(op, "temp_buffer", None)
        roles = [(Role.READ, inputs), (Role.WRITE, outputs)]
        roles.append((Role.SCRATCH, [] if temporary is None else [temporary]))
        operands = [
            (role, value if isinstance(value, View | Immediate) else self.operand(value))
            for role, values in roles
            for value in values
        ]
        self.issue(op, operation, operands, parameters)

    def new_slot(self) -> ir.Value:
        """A word of stack memory."""
        i64 = words.integer_type(64)
        with ir.InsertionPoint.at_block_begin(self._body):
            pointer = ir.Type.parse("!llvm.ptr")
            return build("llvm.alloca", [constant(1, i64)], pointer, elem_type=ir.TypeAttr.get(i64))

    def _read_arguments(self) -> None:
        """Asks for the words that `arguments.Binder` lays out."""
        count = 0

        def next_word(static: int | None = None) -> Word:
            nonlocal count
            if static is not None:
                return static
            count += 1
            return self.sites.call("argument", count - 1)

        for argument in self._body.arguments:
            type = argument.type
            if not isinstance(type, ir.MemRefType):
                scalar_type(type, argument)
                self.define(argument, next_word())
                continue
            shape, steps, offset = static_layout(type)
            sizes = [next_word(size) for size in shape]
            dense = is_row_major(type)
            strides = row_major_strides(sizes) if dense else [next_word(step) for step in steps]
            element, space = type_and_space(argument)
            self.views[argument] = View(
                element, space, self.array_count, 0, offset or 0, sizes, strides
            )
            self.array_count += 1
