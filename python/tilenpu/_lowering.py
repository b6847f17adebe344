"""Finds the level that a module is at, and lowers it from there through the standard pipeline."""

from collections.abc import Iterable, Iterator
from enum import IntEnum

from tilenpu._driver import Pass, run_pipeline, verify
from tilenpu._driver.runner import Instrument
from tilenpu._errors import CompileError, UnsupportedError
from tilenpu._options import Options
from tilenpu._targets import Target, declare_target, declared_target, environment_target
from tilenpu_dialects.mlir import ir


class Level(IntEnum):
    TRITON = 0
    LINALG = 1
    TILE = 2
    UNFINISHED_HIVM = 3
    HIVM = 4


def level_of(module: ir.Operation) -> tuple[Level, ir.Operation]:
    """The earliest level that any op of the module is at, and the first such op."""
    ops: list[ir.Operation] = []

    def collect(op: ir.Operation) -> ir.WalkResult:
        ops.append(op.operation)
        return ir.WalkResult.ADVANCE

    module.walk(collect, ir.WalkOrder.PRE_ORDER)
    if not any(op.name in ("func.func", "tt.func") for op in ops):
        raise CompileError.at(module, "the module has no kernel")
    return min(((_level_of_op(op), op) for op in ops), key=lambda pair: pair[0])


def _level_of_op(op: ir.Operation) -> Level:
    dialect = op.name.partition(".")[0]
    if dialect in ("linalg", "hfusion") or "global_kernel" in op.attributes:
        return Level.LINALG
    # Triton marks each function, which is all there is to go by in one that has no pointers.
    if dialect == "tt" or "noinline" in op.attributes:
        return Level.TRITON
    if dialect == "tile" or "tile.kernel" in op.attributes:
        return Level.TILE
    if op.name in ("memref.alloc", "memref_ext.alloc_workspace") or any(
        isinstance(value.type, ir.RankedTensorType) for value in (*op.operands, *op.results)
    ):
        return Level.UNFINISHED_HIVM
    return Level.UNFINISHED_HIVM if getattr(op.opview, "is_composite", False) else Level.HIVM


def _is_kernel(op: ir.OpView) -> bool:
    return "global_kernel" in op.attributes or "tile.kernel" in op.attributes


def choose_target(module: ir.Operation, requested: Target | None) -> Target:
    """The requested chip, or else the module's, or else the environment's."""
    return requested or declared_target(module) or environment_target()


def _frontend(level: Level) -> Pass:
    """The pass to `tile`. Only the one that is needed is imported."""
    if level is Level.TRITON:
        from tilenpu._frontends.triton.convert import ConvertTritonToTile

        return ConvertTritonToTile()
    from tilenpu._frontends.linalg.convert import ConvertLinalgToTile

    return ConvertLinalgToTile()


def lower(
    module: ir.Operation,
    target: Target,
    options: Options,
    instruments: Iterable[Instrument] = (),
) -> Iterator[Level]:
    """Lowers the module in place, yielding the level that it starts at and each that it reaches."""
    options.mode_on(target)  # refuses a mode that the chip lacks, whatever the level
    start, first = level_of(module)
    if start is Level.LINALG and not any(map(_is_kernel, module.regions[0].blocks[0])):
        message = f"'{first.name}' must be in a kernel, or in a function on tensors or memrefs"
        raise UnsupportedError.at(first, message)
    declare_target(module, target)
    yield start
    if start is Level.HIVM:
        return
    from tilenpu import _pipeline  # imports every pass, which finished HIVM does not need
    from tilenpu._passes.fit.limits import Limits
    from tilenpu._passes.fit.retry import lower_until_it_fits

    def to_hivm(tiles: ir.Operation, limits: Limits) -> None:
        steps = [
            *_pipeline.tile_to_hivm(options, limits, target),
            *_pipeline.finish_hivm(options, limits.pipelined),
        ]
        run_pipeline(tiles, steps, instruments=instruments)

    if start < Level.TILE:
        run_pipeline(module, [_frontend(start)], instruments=instruments)
        yield Level.TILE
    if start is Level.UNFINISHED_HIVM:
        run_pipeline(
            module, _pipeline.finish_hivm(options, pipelined=False), instruments=instruments
        )
    else:
        lower_until_it_fits(module, to_hivm, options.split_tiles)
    verify(module, after="the pipeline")
    yield Level.HIVM
