"""Copies a function while replacing some of its values by forms, also across control flow."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

from tilenpu import _ir
from tilenpu._frontends.triton.forms import Form, Layout
from tilenpu._support.errors import CompileError
from tilenpu_dialects import erase
from tilenpu_dialects.base import Op
from tilenpu_dialects.mlir import ir


class Translator(ABC):
    """Maps each value of the old function to a new value, to a form, or to both."""

    def __init__(self) -> None:
        self.values: dict[ir.Value, ir.Value] = {}
        self.forms: dict[ir.Value, Form] = {}

    @abstractmethod
    def has_form(self, old: ir.Value) -> bool:
        """Whether control flow carries the value's form."""

    @abstractmethod
    def has_value(self, old: ir.Value) -> bool:
        """Whether control flow carries the value itself."""

    @abstractmethod
    def translate_op(self, op: ir.OpView) -> None:
        """Builds and records what replaces an op other than `scf.for`, `while` and `if`."""

    def variables(self, op: ir.OpView) -> list[ir.Value]:
        """The old values to which translating a loop or a branch gives other new values."""
        return []

    def value(self, old: ir.Value) -> ir.Value:
        return self.values[old]

    def form(self, old: ir.Value) -> Form:
        return self.forms[old]

    def translate_block(self, block: ir.Block) -> ir.OpView:
        """Translates all but the terminator, which it returns, to the insertion point."""
        *body, terminator = block.operations
        structured = {"scf.for": self._for, "scf.while": self._while, "scf.if": self.translate_if}
        for op in body:
            with op.location:
                structured.get(_ir.name_of(op), self.translate_op)(op)
        return terminator

    def translate_region(self, old: ir.Block, region: ir.Region, end: type[Op]) -> None:
        """Fills a region that takes and gives plain values, and ends in the op `end`."""
        block = _ir.append_block(region, old.arguments.types)
        self.values.update(zip(old.arguments, block.arguments, strict=True))
        with ir.InsertionPoint(block):
            terminator = self.translate_block(old)
            end(list(map(self.value, terminator.operands)), loc=terminator.location)

    def _for(self, op: ir.OpView) -> None:
        (old,) = _ir.blocks_of(op)
        index, *arguments = old.arguments
        variables = self._values_of_variables(op)
        bounds, initial = list(map(self.value, op.operands[:3])), [*op.operands[3:], *variables]
        arguments, results = [*arguments, *variables], [*op.results, *variables]
        carried = _Carried(self, initial, arguments, results)
        carried.guess()
        while True:
            self.values.update(variables)
            operands = carried.pack(initial)
            types = [operand.type for operand in operands]
            loop = ir.Operation.create(
                "scf.for", types, [*bounds, *operands], _upstream_attributes(op), regions=1
            )
            body = _ir.append_block(loop.regions[0], [index.type, *types])
            self.values[index] = body.arguments[0]
            carried.bind(arguments, body.arguments[1:])
            with ir.InsertionPoint(body):
                yielded = [*self.translate_block(old).operands, *variables]
                if not carried.admit(yielded):
                    ir.Operation.create("scf.yield", operands=carried.pack(yielded))
                    return carried.bind(results, loop.results)
            erase(loop)

    def _while(self, op: ir.OpView) -> None:
        old_test, old_body = _ir.blocks_of(op)
        variables = self._values_of_variables(op)
        initial, tested, repeated, final = (
            [*values, *variables]
            for values in (op.operands, old_test.arguments, old_body.arguments, op.results)
        )
        entering = _Carried(self, initial, tested)
        entering.guess()
        while True:
            self.values.update(variables)
            operands = entering.pack(initial)
            draft = ir.Operation.create("scf.while", regions=2)
            test = _ir.append_block(draft.regions[0], [operand.type for operand in operands])
            entering.bind(tested, test.arguments)
            with ir.InsertionPoint(test):
                operands_of_test = list(self.translate_block(old_test).operands)
                condition, passed = operands_of_test[0], [*operands_of_test[1:], *variables]
                leaving = _Carried(self, passed, repeated, final)
                leaving.vary_what_is_defined_in(test)
                results = leaving.pack(passed)
                ir.Operation.create("scf.condition", operands=[self.value(condition), *results])
            types = [result.type for result in results]
            body = _ir.append_block(draft.regions[1], types)
            leaving.bind(repeated, body.arguments)
            with ir.InsertionPoint(body):
                yielded = [*self.translate_block(old_body).operands, *variables]
                if not entering.admit(yielded):
                    ir.Operation.create("scf.yield", operands=entering.pack(yielded))
                    break
            erase(draft)
        leaving.bind(final, _finish(draft, operands, types))

    def translate_if(self, op: ir.OpView) -> None:
        draft = ir.Operation.create("scf.if", regions=2)
        variables = self._values_of_variables(op)
        ends = []
        for old, region in zip(op.regions, draft.regions, strict=True):
            if len(old.blocks) or variables:
                self.values.update(variables)
                with ir.InsertionPoint(block := region.blocks.append()):
                    yielded = (
                        self.translate_block(old.blocks[0]).operands if len(old.blocks) else ()
                    )
                ends.append((block, [*yielded, *variables], self._values_of_variables(op)))
        final = [*op.results, *variables]
        carried = _Carried(self, ends[0][1], final)
        for _, yielded, _ in ends:
            carried.admit(yielded)
        for block, yielded, assigned in ends:
            self.values.update(assigned)
            with ir.InsertionPoint(block):
                results = carried.pack(yielded)
                ir.Operation.create("scf.yield", operands=results)
        types = [result.type for result in results]
        carried.bind(final, _finish(draft, [self.value(op.operands[0])], types))

    def _values_of_variables(self, op: ir.OpView) -> dict[ir.Value, ir.Value]:
        return {variable: self.values[variable] for variable in self.variables(op)}


class _Carried:
    """How a list of old values crosses the boundary of a region."""

    def __init__(
        self, translator: Translator, sources: Iterable[ir.Value], *targets: Iterable[ir.Value]
    ) -> None:
        self._translator = translator
        self._layouts = [
            Layout(translator.form(source)) if any(map(translator.has_form, ends)) else None
            for source, *ends in zip(sources, *targets, strict=True)
        ]

    def guess(self) -> None:
        for layout in filter(None, self._layouts):
            for position in layout.form.likely_to_change():
                layout.vary(position)

    def vary_what_is_defined_in(self, block: ir.Block) -> None:
        for layout in filter(None, self._layouts):
            for position, slot in enumerate(layout.form.slots()):
                if not isinstance(slot, int) and _ir.block_of(slot) == block:
                    layout.vary(position)

    def admit(self, olds: Iterable[ir.Value]) -> bool:
        """Grows to hold these values' forms too. Returns whether it had to."""
        pairs = zip(self._layouts, olds, strict=True)
        grown = [layout.admit(self._translator.form(old)) for layout, old in pairs if layout]
        return any(grown)

    def pack(self, olds: Iterable[ir.Value]) -> list[ir.Value]:
        values = []
        for layout, old in zip(self._layouts, olds, strict=True):
            if self._translator.has_value(old):
                values.append(self._translator.value(old))
            if layout:
                values += layout.pack(self._translator.form(old))
        return values

    def bind(self, olds: Iterable[ir.Value], values: Iterable[ir.Value]) -> None:
        remaining = iter(values)
        for layout, old in zip(self._layouts, olds, strict=True):
            if self._translator.has_value(old):
                self._translator.values[old] = next(remaining)
            if layout:
                self._translator.forms[old] = layout.unpack(remaining)


def _upstream_attributes(op: ir.OpView) -> dict[str, ir.Attribute]:
    return {name: value for name, value in op.attributes.items() if not name.startswith("tt.")}


def _finish(draft: ir.OpView, operands: list[ir.Value], types: list[ir.Type]) -> list[ir.Value]:
    """Moves the blocks of an op that was built before its result types were known."""
    op = ir.Operation.create(_ir.name_of(draft), types, operands, regions=len(draft.regions))
    for source, target in zip(draft.regions, op.regions, strict=True):
        for block in list(source.blocks):
            block.append_to(target)
    erase(draft)
    return list(op.results)


def argument_name(argument: ir.BlockArgument, position: int) -> str:
    location = argument.location
    is_named = isinstance(location, ir.NameLoc)
    return str(location.name_str) if is_named else f"arg{position}"


def kernel_body(function: ir.OpView) -> ir.Block:
    blocks = _ir.blocks_of(function)
    if len(blocks) != 1 or function.attributes["function_type"].value.results:
        raise CompileError.at(function, "a kernel needs a body of one block, and returns nothing")
    return blocks[0]


def start_function(
    old: ir.OpView, arguments: Sequence[tuple[ir.Type, ir.Location]], **attributes: ir.Attribute
) -> ir.Block:
    """The empty entry block of a function that is to take the place of `old`."""
    types = [type for type, _ in arguments]
    attributes["sym_name"] = old.attributes["sym_name"]
    attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(types, []))
    with _ir.before(old):
        function = ir.Operation.create("func.func", attributes=attributes, regions=1)
    return function.regions[0].blocks.append(*types, arg_locs=[where for _, where in arguments])
