"""Functions of Triton's library that have a better form than the one that Triton gives them."""

from __future__ import annotations

import re
from dataclasses import dataclass

from tilenpu import _ir
from tilenpu._builders.views import part_of
from tilenpu._driver import Pass, run_pipeline
from tilenpu._frontends.triton.calls import callee_of, functions_of
from tilenpu._ir.arith import Expr
from tilenpu._ir.control import carrying_loop
from tilenpu_dialects import tile, tt
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

# Triton names a function after its arguments: a tile by its type, a constant by `c` and its value.
_STANDARD_CALL = re.compile(
    r"triton\.language\.standard\.(?P<function>flip|sort_impl|bitonic_merge)__"
    r"(?P<tile>\w+?S[\d_]+S)_c(?P<rest>.*)"
)


@dataclass(frozen=True)
class RecognizeStandardCalls(Pass, name="tt-recognize-standard-calls"):
    """Replaces calls of Triton's sort, topk, flip and bitonic_merge by a few `tile` ops.

    Triton writes these as reductions over tiles with an axis for each bit of the index.

    Expects: calls that have not been inlined.
    Guarantees: the functions that only those calls used are gone.
    """

    def run(self, module: ir.Operation) -> None:
        if any(map(_STANDARD_CALL.match, functions_of(module))):
            _ir.rewrite(module, _replace_standard_call)
            run_pipeline(module, ["symbol-dce"])


def _replace_standard_call(call: ir.OpView) -> ir.Value | None:
    match = _ir.name_of(call) == "func.call" and _STANDARD_CALL.fullmatch(callee_of(call))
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
    descending, unsigned = last in ("1", "True"), match["tile"].startswith("u")
    if match["function"] == "bitonic_merge":
        return _merged(source, descending, unsigned)
    ordered = tile.SortOp(source, axis=rank - 1, descending=descending, unsigned=unsigned).result
    type = call.results[0].type
    best = Expr(
        ordered if type.shape == shape_of(source) else part_of(ordered, [0] * rank, type.shape)
    )
    # Triton takes the best one by `max`, which widens short types.
    widen = "extf" if best.is_float else "extui" if unsigned else "extsi"
    return best.cast(widen, type.element_type).value


def _merged(source: ir.Value, descending: bool, unsigned: bool) -> ir.Value:
    """The same comparisons as Triton's, in the form where every stage is alike.

    A stage compares the two halves of each row, and interleaves the results.
    """
    *rows, length = shape = shape_of(source)

    def is_greater(a: Expr, b: Expr) -> Expr:
        return a.compare("ugt", b) if unsigned else a > b

    def stage(_: ir.Value, carried: list[ir.Value]) -> list[ir.Value]:
        a, b = (
            Expr(part_of(carried[0], [*[0] * len(rows), start], [*rows, length // 2]))
            for start in (0, length // 2)
        )
        if descending:
            pair = is_greater(a, b).select(a, b), is_greater(b, a).select(a, b)
        else:
            pair = is_greater(a, b).select(b, a), is_greater(b, a).select(b, a)
        return [_ir.reshape(tile.JoinOp(*(each.value for each in pair)).result, shape)]

    return carrying_loop(0, length.bit_length() - 1, [source], stage)[0] if length > 1 else source
