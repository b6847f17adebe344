"""Calls: those that are a single op are replaced by it, and the others are inlined."""

import re
from dataclasses import dataclass

from tilenpu import _ir
from tilenpu._driver import Pass, run_pipeline
from tilenpu._support.errors import CompileError, UnsupportedError
from tilenpu_dialects import erase, tile, tt
from tilenpu_dialects.mlir import ir

# Triton names a function after its arguments: a tile by its type, a constant by `c` and its value.
_STANDARD_CALL = re.compile(
    r"triton\.language\.standard\.(?P<function>flip|sort_impl)__(?P<tile>\w+?S[\d_]+S)_c(?P<rest>.*)"
)
# The user is told of their own line, not of one inside these.
_LIBRARIES = ("triton.language.", "tilenpu.")


def functions_of(module: ir.Operation) -> dict[str, ir.OpView]:
    ops = _ir.blocks_of(module)[0].operations
    return {op.attributes["sym_name"].value: op for op in ops if _ir.name_of(op) == "func.func"}


def _callee(call: ir.OpView) -> str:
    return str(call.attributes["callee"].value)


def _calls_in(op: ir.OpView) -> list[ir.OpView]:
    return [nested for nested in _ir.walk(op) if _ir.name_of(nested) == "func.call"]


@dataclass(frozen=True)
class RecognizeStandardCalls(Pass, name="tt-recognize-standard-calls"):
    """Replaces calls of Triton's sort, topk and flip by `tile.sort` and `tile.flip`.

    Triton writes these as reductions over tiles with an axis for each bit of the index.

    Expects: calls that have not been inlined.
    Guarantees: the functions that only those calls used are gone.
    """

    def run(self, module: ir.Operation) -> None:
        if any(map(_STANDARD_CALL.match, functions_of(module))):
            _ir.rewrite(module, _replace_standard_call)
            run_pipeline(module, ["symbol-dce"])


def _replace_standard_call(call: ir.OpView) -> ir.Value | None:
    match = _ir.name_of(call) == "func.call" and _STANDARD_CALL.fullmatch(_callee(call))
    if not match or len(call.operands) != 1 or tt.is_pointer(call.operands[0].type):
        return None
    source, last = call.operands[0], match["rest"].rpartition("_c")[2]
    rank = source.type.rank
    if match["function"] == "flip":
        if not re.fullmatch(r"None|-?\d+", last):
            return None
        return tile.FlipOp(source, axis=(-1 if last == "None" else int(last)) % rank).result
    if last not in ("0", "1", "False", "True"):
        return None
    ordered = tile.SortOp(
        source,
        axis=rank - 1,
        descending=last in ("1", "True"),
        unsigned=match["tile"].startswith("u"),
    ).result
    return _leading(ordered, call.results[0].type)


def _leading(source: ir.Value, type: ir.RankedTensorType) -> ir.Value:
    if source.type == type:
        return source
    from tilenpu_dialects.mlir import tensor

    return tensor.extract_slice(
        type, source, [], [], [], [0] * type.rank, type.shape, [1] * type.rank
    )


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
                callee = _callee(call)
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
        raise CompileError.at(call, f"cannot inline '{_callee(call)}' of {len(blocks)} blocks")
    site = call.location
    is_library = _callee(call).startswith(_LIBRARIES)
    mapping = dict(zip(blocks[0].arguments, call.operands, strict=True))
    *body, end = blocks[0].operations
    with ir.InsertionPoint(call):
        for op in body:
            copy = _ir.clone(op, mapping)
            for new in (copy, *_ir.walk(copy)):
                location = site if is_library else ir.CallSiteLoc.get(new.location, [site])
                new.operation.location = location
    _ir.replace(call, [mapping[value] for value in end.operands])
