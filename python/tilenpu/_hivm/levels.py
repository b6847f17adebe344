"""How far a module has been lowered.

A module that we have compiled says so in an attribute. Other input is recognised by its ops.
"""

from __future__ import annotations

from enum import IntEnum

from tilenpu._hivm.functions import runs_on_vector_pipe
from tilenpu._ir import ancestors
from tilenpu._support.errors import CompileError
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir

_ATTRIBUTE = "tilenpu.level"
_FINISHED_DIALECTS = frozenset(
    (
        *("affine", "arith", "builtin", "cf", "func", "llvm", "math", "memref", "scf", "ub"),
        *("vector", "annotation", "ascend_dpx", "ave", "hivm", "hivm_regbaseintrins"),
        *("memref_ext", "scope"),
    )
)


class Level(IntEnum):
    TRITON = 0
    LINALG = 1
    TILE = 2
    UNFINISHED_HIVM = 3
    HIVM = 4


_RECORDED = {"tile": Level.TILE, "unfinished-hivm": Level.UNFINISHED_HIVM, "hivm": Level.HIVM}
_SPELLINGS = {level: name for name, level in _RECORDED.items()}


def recorded_level(module: ir.Operation) -> Level | None:
    if (attribute := module.attributes.get(_ATTRIBUTE)) is None:
        return None
    if not isinstance(attribute, ir.StringAttr) or attribute.value not in _RECORDED:
        choices = ", ".join(f'"{name}"' for name in _RECORDED)
        raise CompileError.at(module, f"'{_ATTRIBUTE}' must be one of {choices}, not {attribute}")
    return _RECORDED[attribute.value]


def record_level(module: ir.Operation, level: Level) -> None:
    module.attributes[_ATTRIBUTE] = ir.StringAttr.get(_SPELLINGS[level])


def update_level(module: ir.Operation, level: Level) -> None:
    """For a pass that reaches a level: keeps the record true, if the module has one."""
    if _ATTRIBUTE in module.attributes:
        record_level(module, level)


def level_of(module: ir.Operation) -> tuple[Level, ir.Operation]:
    """The earliest level that the module or any of its ops is at, and the first that is."""
    recorded = recorded_level(module)
    found = _earliest(module, is_foreign=recorded is None)
    return found if recorded is None or found[0] <= recorded else (recorded, module)


def require_finished(module: ir.Operation, advice: str = "") -> None:
    """Goes by the ops alone: whether addresses and flags are right is judged at launch."""
    level, op = _earliest(module, is_foreign=False)
    if level is not Level.HIVM:
        if op.name == "memref.alloc" and runs_on_vector_pipe(ancestors(op.opview)[-2]):
            advice = "; allocate it in the kernel, and pass it"
        raise CompileError.at(op, f"'{op.name}' does not belong in finished HIVM{advice}")


def _earliest(module: ir.Operation, is_foreign: bool) -> tuple[Level, ir.Operation]:
    ops: list[ir.Operation] = []

    def collect(op: ir.Operation) -> ir.WalkResult:
        ops.append(op.operation)
        return ir.WalkResult.ADVANCE

    module.walk(collect, ir.WalkOrder.PRE_ORDER)
    if not any(op.name in ("func.func", "tt.func") for op in ops):
        raise CompileError.at(module, "the module has no kernel")
    return min(((_level_of_op(op, is_foreign), op) for op in ops), key=lambda pair: pair[0])


def _level_of_op(op: ir.Operation, is_foreign: bool) -> Level:
    dialect, attributes = op.name.partition(".")[0], op.attributes
    if dialect in ("linalg", "hfusion") or "global_kernel" in attributes:
        return Level.LINALG
    if dialect == "tile" or tile.KERNEL in attributes:
        return Level.TILE
    # Triton marks each function, which is all there is to go by in one that has no pointers.
    is_marked = is_foreign and "noinline" in attributes and "hacc.entry" not in attributes
    if dialect == "tt" or (is_marked and dialect != "llvm"):
        return Level.TRITON
    is_unfinished = (
        dialect not in _FINISHED_DIALECTS
        or op.name in ("memref.alloc", "memref_ext.alloc_workspace")
        or any(isinstance(value.type, ir.RankedTensorType) for value in (*op.operands, *op.results))
        or getattr(op.opview, "is_composite", False)
    )
    return Level.UNFINISHED_HIVM if is_unfinished else Level.HIVM
