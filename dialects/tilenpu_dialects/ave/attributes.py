"""The `ave` dialect and its attributes. Keywords are the vendor's."""

from tilenpu_dialects.base import Dialect, KeywordEnum


class AVE(Dialect, name="ave"):
    """Huawei's dialect for the register instructions of vector functions."""


@AVE.enum("load_dist")
class LoadDist(KeywordEnum):
    """How `vload` spreads memory over a register. `B16` is the width of an element in memory.

    BRC repeats one element, BLK one 32-byte block, and E2B each of eight elements over a block.
    UNPK and UNPK4 put each element in a lane twice or four times as wide. US repeats each element
    twice, DS takes every other one, and DINTLV gives the even and the odd ones.
    """

    NORM = "NORM"
    BRC_B8 = "BRC_B8"
    BRC_B16 = "BRC_B16"
    BRC_B32 = "BRC_B32"
    BRC_B64 = "BRC_B64"
    US_B8 = "US_B8"
    US_B16 = "US_B16"
    DS_B8 = "DS_B8"
    DS_B16 = "DS_B16"
    BDINTLV = "BDINTLV"
    DINTLV_B8 = "DINTLV_B8"
    DINTLV_B16 = "DINTLV_B16"
    DINTLV_B32 = "DINTLV_B32"
    UNPK_B8 = "UNPK_B8"
    UNPK_B16 = "UNPK_B16"
    UNPK_B32 = "UNPK_B32"
    UNPK4_B8 = "UNPK4_B8"
    BLK = "BLK"
    E2B_B16 = "E2B_B16"
    E2B_B32 = "E2B_B32"
    SPLT4CHN_B8 = "SPLT4CHN_B8"
    SPLT2CHN_B8 = "SPLT2CHN_B8"
    SPLT2CHN_B16 = "SPLT2CHN_B16"
    US = "US"
    DS = "DS"
    PK = "PK"


@AVE.enum("store_dist")
class StoreDist(KeywordEnum):
    """How `masked_store` writes a register. `B32` is the width of a lane in the register.

    ONEPT writes the first lane alone. PK and PK4 write the low half or quarter of each lane.
    """

    NORM_B8 = "NORM_B8"
    NORM_B16 = "NORM_B16"
    NORM_B32 = "NORM_B32"
    NORM_B64 = "NORM_B64"
    ONEPT_B8 = "ONEPT_B8"
    ONEPT_B16 = "ONEPT_B16"
    ONEPT_B32 = "ONEPT_B32"
    ONEPT_B64 = "ONEPT_B64"
    PK_B16 = "PK_B16"
    PK_B32 = "PK_B32"
    PK_B64 = "PK_B64"
    PK4_B32 = "PK4_B32"
    INTLV_B8 = "INTLV_B8"
    INTLV_B16 = "INTLV_B16"
    INTLV_B32 = "INTLV_B32"
    MRG4CHN_B8 = "MRG4CHN_B8"
    MRG2CHN_B8 = "MRG2CHN_B8"
    MRG2CHN_B16 = "MRG2CHN_B16"


@AVE.enum("pge_pattern")
class MaskPattern(KeywordEnum):
    """The first n lanes (VLn), every third or fourth, the first half or quarter, or none."""

    ALL = "ALL"
    VL1 = "VL1"
    VL2 = "VL2"
    VL3 = "VL3"
    VL4 = "VL4"
    VL8 = "VL8"
    VL16 = "VL16"
    VL32 = "VL32"
    VL64 = "VL64"
    VL128 = "VL128"
    M3 = "M3"
    M4 = "M4"
    H = "H"
    Q = "Q"
    ALLF = "ALLF"


@AVE.enum("mask_type")
class MaskWidth(KeywordEnum):
    B8 = "b8"
    B16 = "b16"
    B32 = "b32"


@AVE.enum("preg_cast_mode")
class MaskCast(KeywordEnum):
    """UNPK moves a mask to wider lanes and PK to narrower ones, from the width in the name."""

    UNPK_B8 = "UNPK_B8"
    UNPK_B16 = "UNPK_B16"
    UNPK4_B8 = "UNPK4_B8"
    PK_B16 = "PK_B16"
    PK_B32 = "PK_B32"
    PK4_B32 = "PK4_B32"


@AVE.enum("vcvt_part_type")
class Part(KeywordEnum):
    """The half of each wide lane that holds the narrow side of a conversion."""

    EVEN = "part_even"
    ODD = "part_odd"


@AVE.enum("vcvt_pp_type")
class Quarter(KeywordEnum):
    """The byte of each 32-bit lane that holds the narrow side of a conversion."""

    PP0 = "pp0"
    PP1 = "pp1"
    PP2 = "pp2"
    PP3 = "pp3"


@AVE.enum("vci_type")
class Direction(KeywordEnum):
    INCREASE = "INCREASE"
    DECREASE = "DECREASE"


@AVE.enum("cmp_type")
class Comparison(KeywordEnum):
    """U is for unsigned integers. Only NE holds for a NaN."""

    EQ = "EQ"
    NE = "NE"
    GT = "GT"
    GE = "GE"
    LT = "LT"
    LE = "LE"
    ULE = "ULE"
    UGE = "UGE"
    ULT = "ULT"
    UGT = "UGT"


@AVE.enum("kind")
class Combiner(KeywordEnum):
    ADD = "add"
    MIN = "min"
    MAX = "max"
    XOR = "xori"
    UMIN = "umin"
    UMAX = "umax"


@AVE.enum("layout_change", bare=True)
class LayoutChange(KeywordEnum):
    """What the vendor's compiler means an interleave to do to the width of the lanes."""

    UNCHANGED = "UNCHANGED"
    SPARSE = "SPARSE"
    DENSE = "DENSE"


@AVE.enum("func_dist_type")
class LayoutChoice(KeywordEnum):
    """What the vendor's layout analysis chose. PBn gives the lane width of a mask; the others
    restate what the op and its neighbours say."""

    TOP = "top"
    NONE = "none"
    NORM = "norm"
    PK = "pk"
    PK4 = "pk4"
    PB8 = "pb8"
    PB16 = "pb16"
    PB32 = "pb32"
    EVEN = "even"
    C2C = "c2c"
    UNPK = "unpk"
    UNPK4 = "unpk4"
    PINTLV2 = "pintlv2"
    PINTLV4 = "pintlv4"
    INTLV2 = "intlv2"
    INTLV4 = "intlv4"
    DINTLV2 = "dintlv2"
    DINTLV4 = "dintlv4"
    INVALID = "invalid"
    BOTTOM = "bottom"


class UnalignedAttr(AVE.Attribute, name="unaligned_ub_access"):  # type: ignore[misc, name-defined, call-arg]
    """Marks an access that need not start a 32-byte block."""
