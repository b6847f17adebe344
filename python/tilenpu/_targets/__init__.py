"""The chips, as data. Names and figures are those of the vendor's NPUTargetSpec.td."""

from __future__ import annotations

import difflib
import functools
import os
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, TypeAlias

from tilenpu._support.diagnostics import Where
from tilenpu._support.errors import CompileError

if TYPE_CHECKING:
    from tilenpu_dialects.mlir import ir

_KIB = 1024
_ATTRIBUTE = "hacc.target"
_SETTINGS = "tilenpu.chip"
DEFAULT_WARPS = 32


@dataclass(frozen=True)
class Registers:
    """The register file of a vector core."""

    width: int = 256
    """Bytes in one vector register."""
    vectors: int = 32
    masks: int = 8


@dataclass(frozen=True)
class Simt:
    """The warp scheduler of a vector core."""

    warp_size: int = 32
    max_warps: int = 64
    least_cache_size: int = 32 * _KIB
    """What a kernel with SIMT functions must leave of UB, for their data cache."""


@dataclass(frozen=True)
class Target:
    """One chip. Sizes and alignments are in bytes, and buffers are those of one core."""

    name: str
    family: Literal["910B", "950"]
    cube_cores: int
    ub_size: int
    l0c_size: int
    l1_size: int = 512 * _KIB
    l0a_size: int = 64 * _KIB
    l0b_size: int = 64 * _KIB
    bias_table_size: int = _KIB
    ub_alignment: int = 32
    l1_alignment: int = 32
    l0c_alignment: int = 512
    vector_cores_per_cube: int = 2
    event_ids: int = 8
    """Flags between one pair of pipes."""
    cross_core_flag_ids: int = 16
    cross_core_flag_limit: int = 15
    """The highest count that a cross-core flag holds."""
    registers: Registers | None = None
    """Without registers, vector instructions go from UB to UB."""
    simt: Simt | None = None
    vector_pipe_is_ordered: bool = False
    """Whether dependent instructions on V need no barrier."""
    has_direct_paths: bool = False
    """Whether L0C reaches UB, and UB reaches L1, without passing through GM."""
    stores_from_l1: bool = True
    """Whether L1 reaches GM."""
    cross_core_wait_holds_core: bool = True
    """Otherwise it holds only the pipe that it names."""
    has_flags_per_vector_core: bool = False
    """Whether the cube can signal, and wait for, one of its vector cores alone."""
    cube_takes_fp8: bool = False
    base: str = "Ascend910B1"
    """The vendor's part that this is, or is derived from."""
    timing: tuple[tuple[str, float], ...] = ()
    """The figures of the timing model that differ from the base part's, by their dotted names."""

    @staticmethod
    def of(target: TargetLike) -> Target:
        """The chip with this name, or in this file. Raises CompileError."""
        if isinstance(target, str) and target in TARGETS:
            return TARGETS[target]
        from tilenpu._targets import chip_file, description

        if isinstance(target, Target):  # which `dataclasses.replace` may have made
            return description.described({"base": target.base} | description.settings_of(target))
        if isinstance(target, str) and target.startswith("{") and target.endswith("}"):
            return chip_file.read_spelling(target)
        if isinstance(target, os.PathLike) or (isinstance(target, str) and _is_path(target)):
            return chip_file.read_chip(target)
        return target_named(target)

    @property
    def spelling(self) -> str:
        """Text that means this chip in any process: its name, or its settings as a TOML table."""
        if TARGETS.get(self.name) is self or TARGETS.get(self.name) == self:
            return self.name
        from tilenpu._targets.description import spell

        return spell(self)

    @property
    def vector_cores(self) -> int:
        return self.cube_cores * self.vector_cores_per_cube

    def require_warps(self, count: int, mode: str) -> None:
        """Raises CompileError unless a vector core can run so many warps of threads."""
        if self.simt is None:
            raise CompileError(f"compile_mode '{mode}' needs SIMT, which {self.name} does not have")
        if count < 1:
            raise CompileError(f"option 'num_warps' must be positive, not {count}")
        if count > (most := self.simt.max_warps):
            raise CompileError(f"num_warps is {count}, but {self.name} has {most} warps")


TargetLike: TypeAlias = str | os.PathLike[str] | Target
"""A chip, its name, or the path of its file."""

_910B = Target("Ascend910B1", "910B", cube_cores=24, ub_size=192 * _KIB, l0c_size=128 * _KIB)
_950 = Target(
    "Ascend950PR_9589",
    "950",
    cube_cores=32,
    ub_size=248 * _KIB,
    l0c_size=256 * _KIB,
    bias_table_size=4 * _KIB,
    registers=Registers(),
    simt=Simt(),
    vector_pipe_is_ordered=True,
    has_direct_paths=True,
    stores_from_l1=False,
    cross_core_wait_holds_core=False,
    has_flags_per_vector_core=True,
    cube_takes_fp8=True,
    base="Ascend950PR_9589",
)

# Within a family, parts differ only in their number of cores.
_PARTS = [
    (_910B, "Ascend910B", 24, "1 2 2C"),
    (_910B, "Ascend910B", 20, "3 4 4_1 4-1"),
    (_910B, "Ascend910_", 24, "9381 9382 9391 9392"),  # one die of a 910C
    (_910B, "Ascend910_", 20, "9362 9372"),
    (_950, "Ascend950PR_", 4, "950z"),
    (_950, "Ascend950PR_", 28, "9579 957a 957b 957c 957d"),
    (_950, "Ascend950PR_", 32, "9589 958a 958b 958c 958d"),
    (_950, "Ascend950PR_", 36, "9599 959a 959b"),
    (_950, "Ascend950DT_", 8, "950x 950y"),
    (_950, "Ascend950DT_", 28, "9571 9572 9573 9574 9575 9576 9577 9578"),
    (_950, "Ascend950DT_", 32, "9581 9582 9583 9584 9585 9586 9587 9588"),
    (_950, "Ascend950DT_", 36, "9591 9592 9595 9596 95A1 95A2"),
    (_950, "Ascend910_", 4, "950z"),
    (_950, "Ascend910_", 28, "9579 957b 957d"),
    (_950, "Ascend910_", 32, "9581 9589 958a 958b"),
    (_950, "Ascend910_", 36, "9599"),
]

TARGETS = {
    prefix + suffix: replace(family, name=prefix + suffix, base=prefix + suffix, cube_cores=cores)
    for family, prefix, cores, suffixes in _PARTS
    for suffix in suffixes.split()
} | {"Ascend910B": _910B, "Ascend950": _950}

DEFAULT_TARGET = _910B


def target_named(name: str, where: Where = None) -> Target:
    if name in TARGETS:
        return TARGETS[name]
    nearest = difflib.get_close_matches(str(name), TARGETS, n=1)
    advice = f"did you mean '{nearest[0]}'?" if nearest else f"try '{DEFAULT_TARGET.name}'"
    raise CompileError.at(where, f"unknown target '{name}'; {advice}")


def _is_path(text: str) -> bool:
    return text.lower().endswith(".toml") or os.sep in text or os.path.isfile(text)


def environment_target() -> Target:
    """The chip that TILENPU_TARGET chooses."""
    return Target.of(os.environ.get("TILENPU_TARGET") or DEFAULT_TARGET.name)


def target_of(op: ir.Operation | ir.OpView) -> Target:
    """The chip that the module around `op` is for."""
    return declared_target(op) or DEFAULT_TARGET


def declared_target(op: ir.Operation | ir.OpView) -> Target | None:
    """The chip that the module around `op` names, if any."""
    from tilenpu_dialects import hacc
    from tilenpu_dialects.mlir import ir

    module = op.operation
    while module.parent is not None:
        module = module.parent.operation
    if _ATTRIBUTE not in module.attributes:
        if _SETTINGS in module.attributes:
            raise CompileError.at(module, f"{_SETTINGS} needs {_ATTRIBUTE}, to name its base part")
        return None
    attribute = module.attributes[_ATTRIBUTE]
    if not isinstance(attribute, hacc.TargetAttr):
        raise CompileError.at(module, f'{_ATTRIBUTE} must be written #hacc.target<"NAME">')
    base = target_named(ir.StringAttr(attribute.chip).value, where=module)
    if _SETTINGS not in module.attributes:
        return base
    try:
        return _with_settings(base.name, module.attributes[_SETTINGS])
    except CompileError as error:
        raise CompileError.at(module, f"in {_SETTINGS}: {error.message}") from None


@functools.lru_cache(64)
def _with_settings(base: str, settings: ir.Attribute) -> Target:
    from tilenpu._targets.description import described
    from tilenpu_dialects.mlir import ir

    if not isinstance(settings, ir.DictAttr):
        raise CompileError("expected a dictionary, such as {ub_size = 262144}")
    values = {each.name: getattr(each.attr, "value", str(each.attr)) for each in settings}
    return described(values | {"base": base})


def declare_target(module: ir.Operation, target: Target) -> None:
    """Names the chip in the module's attributes, as the vendor's tools expect.

    They know only their own parts, so a user's chip is its base part and a second attribute.
    """
    from tilenpu_dialects import hacc
    from tilenpu_dialects.mlir import ir

    module.attributes[_ATTRIBUTE] = hacc.TargetAttr.get(ir.StringAttr.get(target.base))
    if target != TARGETS[target.base]:
        from tilenpu._targets.description import settings_of

        settings = {key: _attribute(value) for key, value in settings_of(target).items()}
        module.attributes[_SETTINGS] = ir.DictAttr.get(settings)
    elif _SETTINGS in module.attributes:
        del module.attributes[_SETTINGS]


def _attribute(value: str | float) -> ir.Attribute:
    from tilenpu_dialects.mlir import ir

    if isinstance(value, str):
        return ir.StringAttr.get(value)
    if isinstance(value, bool):
        return ir.BoolAttr.get(value)
    if isinstance(value, int):
        return ir.IntegerAttr.get(ir.IntegerType.get_signless(64), value)
    return ir.FloatAttr.get(ir.F64Type.get(), value)
