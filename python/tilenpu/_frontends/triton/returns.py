"""Early returns, which Triton writes as branches between blocks."""

from dataclasses import dataclass

from tilenpu import _ir
from tilenpu._driver import Pass, run_pipeline
from tilenpu._frontends.triton.calls import functions_of
from tilenpu._ir.arith import Expr
from tilenpu._ir.control import branch
from tilenpu_dialects.mlir import ir


@dataclass(frozen=True)
class LiftReturns(Pass, name="tt-lift-returns"):
    """Turns early returns into `scf.if`.

    Expects: functions with any branches of `cf`.
    Guarantees: canonical functions of one block, with no `scf.index_switch`.
    """

    def run(self, module: ir.Operation) -> None:
        run_pipeline(module, ["canonicalize"])  # drops the unreachable block after each return
        if any(len(_ir.blocks_of(function)) > 1 for function in functions_of(module).values()):
            run_pipeline(module, ["lift-cf-to-scf,canonicalize"])
            _ir.rewrite(module, _switch_to_branches)


def _switch_to_branches(switch: ir.OpView) -> list[ir.Value] | None:
    if _ir.name_of(switch) != "scf.index_switch":
        return None
    default, *blocks = _ir.blocks_of(switch)

    def choose(cases: list[tuple[int, ir.Block]]) -> list[ir.Value]:
        if not cases:
            return _ir.inline(default, ())
        (number, block), *others = cases
        matches = Expr(switch.operands[0]).equals(number).value
        return branch(
            matches, switch.results.types, lambda: _ir.inline(block, ()), lambda: choose(others)
        )

    return choose(list(zip(switch.attributes["cases"], blocks, strict=True)))
