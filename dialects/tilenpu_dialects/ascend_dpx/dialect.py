"""The dialect, its attributes, and the attributes that make a `func.func` a SIMT function."""

from __future__ import annotations

from tilenpu_dialects.base import Dialect, KeywordEnum, Op, types
from tilenpu_dialects.hivm.attributes import VF_MODE, VFMode
from tilenpu_dialects.mlir import ir

WARP_SIZE = 32
MAX_WARPS = 64
# The threads along x, and optionally along y and z.
BLOCK_SHAPE = "nvvm.reqntid"
DEFAULT_THREADS = 1024

POINTER = types.Constraint(
    "an LLVM pointer", lambda type: str(type).startswith("!llvm.ptr"), prefix="!llvm.ptr"
)
NUMBER = types.INTEGER | types.FLOAT


class AscendDPX(Dialect, name="ascend_dpx"):
    """Huawei's dialect for what one thread of a SIMT function does."""


class DPXOp(Op, dialect=AscendDPX):
    """An op that only a SIMT function, or a function that it calls, can run."""


def simt_attributes(warps: int) -> dict[str, ir.Attribute]:
    """The attributes of a function that `warps` warps run."""
    threads = ir.DenseI32ArrayAttr.get([warps * WARP_SIZE])
    return {VF_MODE: VFMode.SIMT.attribute, BLOCK_SHAPE: threads}


def _cache_hints(name: str, endings: str) -> type[KeywordEnum]:
    members = {ending: f"L2_CACHE_HINT_{ending}" for ending in endings.split()}
    hints: type[KeywordEnum] = KeywordEnum(name, members)  # type: ignore[assignment, call-arg]
    return hints


LoadCache = AscendDPX.enum("dpx_load_cache")(
    _cache_hints(
        "LoadCache",
        "NORMAL_FV NORMAL_LV NORMAL_PERS NORMAL_PREF NOTALLOC_KEEP NOTALLOC_CLEAN NOTALLOC_DROP "
        "IDS_FV IDS_LV IDS_PERS IDS_PREF EXCLUSIV_FV EXCLUSIV_LV EXCLUSIV_PERS EXCLUSIV_PREF "
        "INVALID",
    )
)
StoreCache = AscendDPX.enum("dpx_store_cache")(
    _cache_hints(
        "StoreCache",
        "NORMAL_FV NORMAL_LV NORMAL_PERS NORMAL_RED NOTALLOC_CI NOTALLOC_PW NOTALLOC_PI "
        "NOTALLOC_RED WBH_FV WBH_LV WBH_PERS WBH_RED WTS_FV WTS_LV WTS_PERS WTS_RED INVALID",
    )
)


@AscendDPX.enum("dpx_cache_option")
class CacheOption(KeywordEnum):
    BYPASS = "LOADCACHEOPTION_NCA"
    CACHED = "LOADCACHEOPTION_CA"


@AscendDPX.enum("dpx_volatile_option")
class Volatility(KeywordEnum):
    NONVOLATILE = "NONVOLATILE"
    VOLATILE = "VOLATILE"


@AscendDPX.enum("dpx_cast_kind")
class CastKind(KeywordEnum):
    SIGNED_TO_FLOAT = "si_to_fp"
    UNSIGNED_TO_FLOAT = "ui_to_fp"
    FLOAT_TO_SIGNED = "fp_to_si"
    FLOAT_TO_UNSIGNED = "fp_to_ui"
    FLOAT_TO_FLOAT = "fp_to_fp"
