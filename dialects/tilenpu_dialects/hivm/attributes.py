"""The `hivm` dialect and its attributes. Keywords are the vendor's."""

from __future__ import annotations

import functools

from tilenpu_dialects.base import Dialect, KeywordEnum, attrs
from tilenpu_dialects.mlir import ir


class HIVM(Dialect, name="hivm"):
    """Huawei's dialect for the tile instructions of Ascend chips."""


@HIVM.enum("address_space")
class AddressSpace(KeywordEnum):
    """A memory: global memory, the vector core's unified buffer, or a buffer of the cube core."""

    GM = "gm"
    UB = "ub"
    L1 = "cbuf"
    L0A = "ca"
    L0B = "cb"
    L0C = "cc"


@functools.cache
def space_of(type: ir.Type) -> AddressSpace | None:
    """The memory of a memref; None for one not placed yet, and for other types."""
    return AddressSpace.of(type.memory_space) if isinstance(type, ir.MemRefType) else None


@HIVM.enum("pipe")
class Pipe(KeywordEnum):
    """An instruction queue of a core. Pipes run concurrently unless flags order them."""

    S = "PIPE_S"
    V = "PIPE_V"
    M = "PIPE_M"
    MTE1 = "PIPE_MTE1"
    MTE2 = "PIPE_MTE2"
    MTE3 = "PIPE_MTE3"
    FIX = "PIPE_FIX"
    ALL = "PIPE_ALL"

    @property
    def core_type(self) -> CoreType:
        """The kind of core that has this pipe."""
        if self in (Pipe.M, Pipe.MTE1, Pipe.FIX):
            return CoreType.CUBE
        return CoreType.VECTOR if self is Pipe.V else CoreType.CUBE_OR_VECTOR


@HIVM.enum("event")
class Event(KeywordEnum):
    """One of the flags between two pipes. Ops present it as its number."""

    ID0 = "EVENT_ID0"
    ID1 = "EVENT_ID1"
    ID2 = "EVENT_ID2"
    ID3 = "EVENT_ID3"
    ID4 = "EVENT_ID4"
    ID5 = "EVENT_ID5"
    ID6 = "EVENT_ID6"
    ID7 = "EVENT_ID7"


@HIVM.enum("tcore_type")
class CoreType(KeywordEnum):
    CUBE = "CUBE"
    VECTOR = "VECTOR"
    CUBE_OR_VECTOR = "CUBE_OR_VECTOR"
    CUBE_AND_VECTOR = "CUBE_AND_VECTOR"


@HIVM.enum("func_core_type")
class FuncCoreType(KeywordEnum):
    AIC = "AIC"
    AIV = "AIV"
    MIX = "MIX"
    AIC_OR_AIV = "AIC_OR_AIV"


@HIVM.enum("module_core_type")
class ModuleCoreType(KeywordEnum):
    AIC = "AIC"
    AIV = "AIV"
    MIX = "MIX"


@HIVM.enum("padmode")
class PadMode(KeywordEnum):
    """What fills the part of a 32-byte block that a copied row does not cover."""

    NULL = "PadNull"
    FIRST_ELEMENT = "PadFirstElem"
    VALUE = "PadValue"


@HIVM.enum("atomic_kind")
class AtomicKind(KeywordEnum):
    NONE = "none"
    ADD = "add"
    MAX = "max"
    MIN = "min"
    AND = "and"
    OR = "or"
    XOR = "xor"
    UMAX = "umax"
    UMIN = "umin"


@HIVM.enum("round_mode")
class RoundMode(KeywordEnum):
    """RINT rounds ties to even and ROUND away from zero. Only the last mode does not saturate."""

    RINT = "rint"
    ROUND = "round"
    FLOOR = "floor"
    CEIL = "ceil"
    TRUNC = "trunc"
    ODD = "odd"
    TRUNC_WITH_OVERFLOW = "truncwithoverflow"


@HIVM.enum("cast")
class CastKind(KeywordEnum):
    SIGNED = "cast_signed"
    UNSIGNED = "cast_unsigned"
    BITCAST = "bitcast"


@HIVM.enum("unsigned_mode")
class UnsignedMode(KeywordEnum):
    """Which sides of a conversion between integers are unsigned."""

    SI2SI = "si2si"
    SI2UI = "si2ui"
    UI2SI = "ui2si"
    UI2UI = "ui2ui"


@HIVM.enum("compare_mode")
class CompareMode(KeywordEnum):
    EQ = "eq"
    NE = "ne"
    LT = "lt"
    GT = "gt"
    GE = "ge"
    LE = "le"


@HIVM.enum("reduce_op")
class ReduceKind(KeywordEnum):
    """LEFT and RIGHT say which of equal extremes gives the index."""

    SUM = "sum"
    PROD = "prod"
    MAX = "max"
    MIN = "min"
    MAX_WITH_INDEX_LEFT = "max_with_index_left"
    MAX_WITH_INDEX_RIGHT = "max_with_index_right"
    MIN_WITH_INDEX_LEFT = "min_with_index_left"
    MIN_WITH_INDEX_RIGHT = "min_with_index_right"
    ANY = "any"
    ALL = "all"
    XOR = "xori"
    OR = "ori"
    AND = "andi"

    @property
    def has_index(self) -> bool:
        return "_with_index" in self.value


@HIVM.enum("deinterleave_mode")
class DeinterleaveMode(KeywordEnum):
    CHANNEL_0 = "CHANNEL_0"
    CHANNEL_1 = "CHANNEL_1"
    ALL_CHANNELS = "ALL_CHANNELS"


@HIVM.enum("dma_mode")
class FixpipeLayout(KeywordEnum):
    NZ2ND = "nz2nd"
    NZ2DN = "nz2dn"
    NZ2NZ = "normal"


@HIVM.enum("fixpipe_dual_dst_mode")
class DualDstMode(KeywordEnum):
    """How `fixpipe` shares a matrix between the UBs of the two vector cores."""

    NO_DUAL = "NO_DUAL"
    ROW_SPLIT = "ROW_SPLIT"
    COLUMN_SPLIT = "COLUMN_SPLIT"


@HIVM.enum("fixpipe_pre_quant_mode")
class PreQuant(KeywordEnum):
    """The conversion that `fixpipe` applies."""

    NO_QUANT = "NO_QUANT"
    F322F16 = "F322F16"
    F322BF16 = "F322BF16"
    S322I8 = "S322I8"
    QF322F32_PRE = "QF322F32_PRE"


@HIVM.enum("fixpipe_pre_relu_mode")
class PreRelu(KeywordEnum):
    NO_RELU = "NO_RELU"
    NORMAL_RELU = "NORMAL_RELU"
    LEAKY_RELU = "LEAKY_RELU"
    P_RELU = "P_RELU"


@HIVM.enum("unit_flag")
class UnitFlag(KeywordEnum):
    """Whether `mmadL1` and `fixpipe` hand over L0C block by block, without flags."""

    DISABLED = "DISABLED"
    RESERVED = "RESERVED"
    ENABLED_WITHOUT_UPDATE = "ENABLED_WITHOUT_UPDATE"
    ENABLED_WITH_UPDATE = "ENABLED_WITH_UPDATE"


@HIVM.enum("descale_mode")
class DescaleMode(KeywordEnum):
    NULL = "DescaleNull"
    PER_CHANNEL = "DescalePerChannel"
    PER_TENSOR = "DescalePerTensor"


@HIVM.enum("sync_block_mode")
class SyncBlockMode(KeywordEnum):
    ALL_CUBE = "ALL_CUBE"
    ALL_VECTOR = "ALL_VECTOR"
    ALL_SUB_VECTOR = "ALL_SUB_VECTOR"
    BARRIER_CUBE = "BARRIER_CUBE"
    BARRIER_VECTOR = "BARRIER_VECTOR"
    ALL = "ALL"


@HIVM.enum("sync_block_instr_mode")
class SyncInstrMode(KeywordEnum):
    """Who takes part in a cross-core flag, in the order of the chip's modes 0, 1 and 2: all cores
    of one kind, the two vector cores of a block, or a cube core and its vector cores."""

    INTER_BLOCK = "INTER_BLOCK_SYNCHRONIZATION"
    INTER_SUBBLOCK = "INTER_SUBBLOCK_SYNCHRONIZATION"
    INTRA_BLOCK = "INTRA_BLOCK_SYNCHRONIZATION"


@HIVM.enum("DCCIMode")
class DCCIMode(KeywordEnum):
    SINGLE_CACHE_LINE = "single_cache_line"
    ALL_CACHE_LINES = "all_cache_lines"


@HIVM.enum("DataCacheKind")
class DataCacheKind(KeywordEnum):
    ALL = "all"
    UB = "ub"
    OUT = "out"
    ATOMIC = "atomic"


# A unit attribute of a function of register instructions, and of its calls.
VECTOR_FUNCTION = "hivm.vector_function"


def is_vector_function(op: ir.Operation | ir.OpView) -> bool:
    return VECTOR_FUNCTION in op.attributes


@HIVM.enum("vf_mode")
class VFMode(KeywordEnum):
    SIMD = "SIMD"
    SIMT = "SIMT"
    MIX = "MIX"


VF_MODE = "hivm.vf_mode"


def is_simt_function(op: ir.Operation | ir.OpView) -> bool:
    """A kernel may carry the same mode, to say that all the functions it calls are SIMT."""
    attributes = op.attributes
    return VFMode.of(attributes.get(VF_MODE)) is VFMode.SIMT and "hacc.entry" not in attributes


@HIVM.enum("cache_modifier")
class CacheModifier(KeywordEnum):
    NONE = "none"
    CA = "ca"
    CG = "cg"
    WB = "wb"
    CS = "cs"
    WT = "wt"
    CV = "cv"


@HIVM.enum("eviction_policy")
class EvictionPolicy(KeywordEnum):
    NORMAL = "EvictNormal"
    FIRST = "EvictFirst"
    LAST = "EvictLast"


PIPE = attrs.keyword_enum(Pipe)
CORE_TYPE = attrs.keyword_enum(CoreType)
ATOMIC_KIND = attrs.keyword_enum(AtomicKind)
UNIT_FLAGS = attrs.array_of(attrs.keyword_enum(UnitFlag))

_EVENT = attrs.keyword_enum(Event)
EVENT_ID: attrs.Codec[int] = attrs.Codec(
    _EVENT.description,
    lambda number: Event[f"ID{number}"].attribute,
    lambda attribute: int(_EVENT.decode(attribute).name.removeprefix("ID")),
    _EVENT.accepts,
    _EVENT.shorten,
    _EVENT.lengthen,
)
