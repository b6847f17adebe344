"""Inlines calls."""

from dataclasses import dataclass

from tilenpu import _ir
from tilenpu._driver import Pass
from tilenpu._support.errors import CompileError, UnsupportedError
from tilenpu_dialects import erase
from tilenpu_dialects.mlir import ir

# The user is told of their own line, not of one inside these.
_LIBRARIES = ("triton.language.", "tilenpu.")


def functions_of(module: ir.Operation) -> dict[str, ir.OpView]:
    ops = _ir.blocks_of(module)[0].operations
    return {op.attributes["sym_name"].value: op for op in ops if _ir.name_of(op) == "func.func"}


def callee_of(call: ir.OpView) -> str:
    return str(call.attributes["callee"].value)


def _calls_in(op: ir.OpView) -> list[ir.OpView]:
    return [nested for nested in _ir.walk(op) if _ir.name_of(nested) == "func.call"]


@dataclass(frozen=True)
class Inline(Pass, name="tt-inline"):
    """Inlines every call, `noinline` ones too: a core has no stack for tiles.

    Expects: callees of one block.
    Guarantees: only public functions are left. Locations name the calls that led to each op.
    """

    def run(self, module: ir.Operation) -> None:
        functions = functions_of(module)
        flat: set[str] = set()

        def flatten(name: str, callers: tuple[str, ...]) -> None:
            for call in _calls_in(functions[name]):
                callee = callee_of(call)
                if callee in (*callers, name):
                    raise UnsupportedError.at(call, "a kernel cannot call functions recursively")
                if callee not in flat:
                    flatten(callee, (*callers, name))
                _inline(call, functions[callee])
            flat.add(name)

        private = [name for name, function in functions.items() if _is_private(function)]
        for name in functions:
            if name not in private:
                flatten(name, ())
        for name in private:
            erase(functions[name])


def _is_private(function: ir.OpView) -> bool:
    visibility = function.attributes.get("sym_visibility")
    return visibility is not None and visibility.value == "private"


def _inline(call: ir.OpView, function: ir.OpView) -> None:
    blocks = _ir.blocks_of(function)
    if len(blocks) != 1:
        raise CompileError.at(call, f"cannot inline '{callee_of(call)}' of {len(blocks)} blocks")
    site = call.location
    is_library = callee_of(call).startswith(_LIBRARIES)
    mapping = dict(zip(blocks[0].arguments, call.operands, strict=True))
    *body, end = blocks[0].operations
    with ir.InsertionPoint(call):
        for op in body:
            copy = _ir.clone(op, mapping)
            for new in (copy, *_ir.walk(copy)):
                location = site if is_library else ir.CallSiteLoc.get(new.location, [site])
                new.operation.location = location
    _ir.replace(call, [mapping[value] for value in end.operands])
