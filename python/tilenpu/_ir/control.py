"""Builds structured control flow."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from tilenpu._ir import append_block
from tilenpu._ir.arith import Index, index_value
from tilenpu_dialects.mlir import ir


def _yield(values: Sequence[ir.Value] = ()) -> None:
    ir.Operation.create("scf.yield", operands=list(values))


def _for(lower: Index, upper: Index, step: Index, initial: Sequence[ir.Value]) -> ir.Block:
    bounds = [index_value(bound) for bound in (lower, upper, step)]
    types = [value.type for value in initial]
    op = ir.Operation.create("scf.for", types, [*bounds, *initial], regions=1)
    return op.regions[0].blocks.append(
        bounds[0].type, *types, arg_locs=[op.location] * (1 + len(types))
    )


@contextmanager
def loop(lower: Index, upper: Index, step: Index = 1) -> Iterator[Index]:
    """What is built inside runs once for each index. A loop known to run once is not built."""
    if isinstance(lower, int) and isinstance(upper, int) and upper - lower == 1:
        yield lower
        return
    body = _for(lower, upper, step, ())
    with ir.InsertionPoint(body):
        yield body.arguments[0]
        _yield()


@contextmanager
def loop_nest(ranges: Iterable[tuple[Index, Index]]) -> Iterator[list[Index]]:
    with ExitStack() as loops:
        yield [loops.enter_context(loop(lower, upper)) for lower, upper in ranges]


def carrying_loop(
    lower: Index,
    upper: Index,
    initial: Sequence[ir.Value],
    body: Callable[[ir.Value, list[ir.Value]], Sequence[ir.Value]],
    step: Index = 1,
) -> list[ir.Value]:
    """A loop in which `body` turns an index and the carried values into the next ones."""
    block = _for(lower, upper, step, initial)
    index, *carried = block.arguments
    with ir.InsertionPoint(block):
        _yield(body(index, carried))
    return list(block.owner.results)


@contextmanager
def when(condition: ir.Value | None) -> Iterator[None]:
    """What is built inside runs only if the condition holds. None always holds."""
    if condition is None:
        yield
        return
    op = ir.Operation.create("scf.if", operands=[condition], regions=2)
    with ir.InsertionPoint(op.regions[0].blocks.append()):
        yield
        _yield()


def branch(
    condition: ir.Value,
    types: Sequence[ir.Type],
    chosen: Callable[[], Sequence[ir.Value]],
    otherwise: Callable[[], Sequence[ir.Value]],
) -> list[ir.Value]:
    """The values that `chosen` builds if the condition holds, and else those of `otherwise`."""
    op = ir.Operation.create("scf.if", list(types), [condition], regions=2)
    for region, build in zip(op.regions, (chosen, otherwise), strict=True):
        with ir.InsertionPoint(region.blocks.append()):
            _yield(build())
    return list(op.results)


def either(condition: ir.Value, chosen: Callable[[], None], otherwise: Callable[[], None]) -> None:
    """A branch without results."""
    op = ir.Operation.create("scf.if", operands=[condition], regions=2)
    for region, build in zip(op.regions, (chosen, otherwise), strict=True):
        with ir.InsertionPoint(region.blocks.append()):
            build()
            _yield()


def repeat_while(test: Callable[[], ir.Value]) -> None:
    """Runs what `test` builds until its result is false."""
    op = ir.Operation.create("scf.while", regions=2)
    with ir.InsertionPoint(op.regions[0].blocks.append()):
        ir.Operation.create("scf.condition", operands=[test()])
    with ir.InsertionPoint(op.regions[1].blocks.append()):
        _yield()


def carrying_while(
    initial: ir.Value, test: Callable[[ir.Value], ir.Value], body: Callable[[ir.Value], ir.Value]
) -> ir.Value:
    """A loop in which `body` turns a value into the next, for as long as `test` holds for it."""
    return while_loop([initial], lambda each: test(*each), lambda each: [body(*each)])[0]


def while_loop(
    initial: Sequence[ir.Value],
    test: Callable[[list[ir.Value]], ir.Value],
    body: Callable[[list[ir.Value]], Sequence[ir.Value]],
) -> list[ir.Value]:
    """The same, for several values."""
    types = [value.type for value in initial]
    op = ir.Operation.create("scf.while", types, list(initial), regions=2)
    head, tail = (append_block(region, types) for region in op.regions)
    with ir.InsertionPoint(head):
        ir.Operation.create("scf.condition", operands=[test(list(head.arguments)), *head.arguments])
    with ir.InsertionPoint(tail):
        _yield(body(list(tail.arguments)))
    return list(op.results)
