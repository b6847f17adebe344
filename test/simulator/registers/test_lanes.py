"""Each `ave` op that works on registers, against NumPy."""

import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e5m2
from numpy.testing import assert_allclose, assert_array_equal

from tilenpu_dialects import ave

DTYPES = {"i8": np.int8, "i16": np.int16, "i32": np.int32, "i64": np.int64} | {
    "f16": np.float16,
    "bf16": bfloat16,
    "f32": np.float32,
    "f8E4M3FN": float8_e4m3fn,
    "f8E5M2": float8_e5m2,
}


def unsigned(a):
    return a.view(f"u{a.itemsize}")


def lanes_of(dtype):
    return 256 // min(np.dtype(dtype).itemsize, 4)


def saturated(exact, like):
    limits = np.iinfo(like.dtype)
    return np.clip(exact, limits.min, limits.max).astype(like.dtype)


def divide(a, b):
    return (a - np.fmod(a, b)) // b if a.dtype.kind == "i" else a / b


REFERENCES = {
    "vabs": lambda a, b: abs(a),
    "vneg": lambda a, b: -a,
    "vnot": lambda a, b: (~unsigned(a)).view(a.dtype),
    "vexp": lambda a, b: np.exp(a),
    "vln": lambda a, b: np.log(a),
    "vsqrt": lambda a, b: np.sqrt(a),
    "vrsqrt": lambda a, b: 1 / np.sqrt(a),
    "vrelu": lambda a, b: np.maximum(a, 0),
    "vadd": np.add,
    "vsub": np.subtract,
    "vmul": np.multiply,
    **dict.fromkeys(("vdiv", "vdivf", "vdivfhp"), divide),
    "vmod": np.fmod,
    "vmodui": lambda a, b: (unsigned(a) % unsigned(b)).view(a.dtype),
    **dict.fromkeys(("vmax", "vsmax"), np.maximum),
    **dict.fromkeys(("vmin", "vsmin"), np.minimum),
    "vumax": lambda a, b: np.maximum(unsigned(a), unsigned(b)).view(a.dtype),
    "vumin": lambda a, b: np.minimum(unsigned(a), unsigned(b)).view(a.dtype),
    "vand": lambda a, b: (unsigned(a) & unsigned(b)).view(a.dtype),
    "vor": lambda a, b: (unsigned(a) | unsigned(b)).view(a.dtype),
    "vxor": lambda a, b: (unsigned(a) ^ unsigned(b)).view(a.dtype),
    "vabs_diff": lambda a, b: np.maximum(a, b) - np.minimum(a, b),
    "vsadd": lambda a, b: saturated(a.astype(object) + b.astype(object), a),
    "vssub": lambda a, b: saturated(a.astype(object) - b.astype(object), a),
    **dict.fromkeys(("vprelu", "vlrelu"), lambda a, b: np.where(a > 0, a, a * b)),
    "vexpdif": lambda a, b: np.exp(a - b),
    "vmula": lambda a, b: a + b * b,
}


@pytest.fixture
def each(run, spell):
    """Runs lines that define `%r`, and returns what each gave. They have `%x` and `%y` of type `V`,
    the masks `%all` and `%some` (all but the last five lanes) of type `M`, and `%three`."""

    def results(lines, x, y, stored="%all"):
        element, count = spell(x.dtype), len(x)
        three = "3" if element[0] == "i" else "3.0"
        body = [
            "%x = ave.hir.vload <NORM> %a[%c0] : !a into V",
            "%y = ave.hir.vload <NORM> %b[%c0] : !b into V",
            f"%all = ave.hir.pge <ALL> : M  %some, %left = ave.hir.plt %c{count - 5} : M, index",
            f"%three = arith.constant {three} : {element}",
            "%true = arith.constant true  %false = arith.constant false",
        ]
        for i, line in enumerate(lines):
            body.append(
                line.replace("%r", f"%r{i}").replace("%t ", f"%t{i} ").replace("%t,", f"%t{i},")
            )
            store = f"masked_store <NORM_B{8 * x.itemsize}> %o[%c{i}, %c0], {stored}, %r{i}"
            body.append(f"ave.hir.{store} : !o, M, V")
        text = (
            "\n".join(body)
            .replace(" V", f" vector<{count}x{element}>")
            .replace(" T", f" {element}")
        )
        text = text.replace(" M", f" vector<{count}xi1>")
        return run(text, a=x, b=y, o=np.zeros((len(lines), count), x.dtype))["o"]

    return results


@pytest.fixture
def operands(random):
    def pair(name):
        x, y = (random(lanes_of(DTYPES[name]), DTYPES[name]) for _ in range(2))
        return x, np.where(y == 0, 1, y).astype(y.dtype)

    return pair


@pytest.mark.parametrize("name", ["i8", "i16", "i32", "i64", "f16", "bf16", "f32"])
@np.errstate(all="ignore")
def test_arithmetic_in_each_type_that_the_chip_has(each, operands, name):
    x, y = operands(name)
    forms = {
        ave.UnaryOp: ("%x, %some : V, M", y),
        ave.BinaryOp: ("%x, %y, %some : V, M", y),
        ave.ScalarOp: ("%x, %three, %some : V, T, M", np.full_like(y, 3)),
        ave.VMulAOp: ("%x, %y, %y, %some : V, M", y),
    }
    cases = {}
    for op in ave.AVE.operations:
        mnemonic = op.OPERATION_NAME.removeprefix("ave.hir.")
        reference = REFERENCES.get(mnemonic) or REFERENCES.get(mnemonic.removesuffix("s"))
        for base, (form, other) in forms.items():
            if issubclass(op, base) and reference and name in op.element_types:
                cases[f"%r = ave.hir.{mnemonic} {form}"] = reference(x, other)
    assert len(cases) > 8
    tolerance = {"f32": 1e-5, "f16": 2e-3, "bf16": 2e-2}.get(name)
    for got, (line, wanted) in zip(each(list(cases), x, y, "%some"), cases.items(), strict=True):
        wanted[-5:] = 0
        if tolerance:
            assert_allclose(
                got.astype(float), wanted.astype(float), tolerance, tolerance, err_msg=line
            )
        else:
            assert_array_equal(got, wanted, line)


@pytest.mark.parametrize("name", ["i8", "i32", "i64"])
def test_shifts_past_the_width_leave_no_bits(each, operands, name):
    x, _ = operands(name)
    counts = (np.arange(len(x)) % 70).astype(x.dtype)
    lines = [
        f"%r = ave.hir.{op} %x, %y, %all, {sign} : V, M"
        for op, sign in (("vshl", "%true"), ("vshr", "%true"), ("vshr", "%false"))
    ]
    lines.append("%r = ave.hir.vshrs %x, %three, %all, %true : V, T, M")
    logical = (unsigned(x) >> unsigned(counts)).view(x.dtype)
    assert_array_equal(each(lines, x, counts), [x << counts, x >> counts, logical, x >> 3])


def test_long_products(each, operands):
    x, y = operands("i32")
    lines = [
        "%r, %t = ave.hir.mull %x, %y, %all : V, M",
        "%t, %r = ave.hir.mull %x, %y, %all : V, M",
        "%t, %r = ave.hir.mull %x, %y, %all {cast = #hivm.cast<cast_unsigned>} : V, M",
    ]
    high = (x.astype(np.int64) * y) >> 32, (unsigned(x).astype(np.uint64) * unsigned(y)) >> 32
    assert_array_equal(each(lines, x, y), [x * y, *(half.astype(np.int32) for half in high)])


@pytest.mark.parametrize("name", ["i8", "i32", "i64", "f16", "f32"])
def test_comparisons(each, operands, name):
    x, y = operands(name)
    y[:9] = x[:9]
    if name[0] == "f":
        x[9] = np.nan
    holds = {"EQ": x == y, "NE": x != y, "LT": x < y, "LE": x <= y, "GT": x > y, "GE": x >= y}
    if name[0] == "i":
        holds |= {"ULT": unsigned(x) < unsigned(y), "UGE": unsigned(x) >= unsigned(y)}
    pick = "%r = ave.hir.vsel %t, %y, %x : M, V"
    lines = [f"%t = ave.hir.vcmp <{how}> %x, %y, %some : V, M -> M {pick}" for how in holds]
    lines.append(f"%t = ave.hir.vcmps <GT> %x, %three, %some : V, T, M -> M {pick}")
    active = np.arange(len(x)) < len(x) - 5
    wanted = [np.where(chosen & active, y, x) for chosen in (*holds.values(), x > 3)]
    assert_array_equal(each(lines, x, y), wanted)


@pytest.mark.parametrize("name", ["i16", "i32"])
def test_masks(each, operands, name):
    x, y = operands(name)
    lane, count = np.arange(len(x)), len(x)
    masks = {
        "pge <VL3> : M": lane < 3,
        "pge <VL128> : M": lane < 128,
        "pge <M3> : M": lane % 3 == 0,
        "pge <H> : M": lane < count // 2,
        "pge <ALLF> : M": lane < 0,
        "pltm %c4, %c11 : M": lane < 7,
        "pltm %left, %c2 : M": lane < 2,
        "preg.not <b16> %some, %all : M": lane >= count - 5,
        "preg.xor <b16> %some, %all, %all : M": lane >= count - 5,
        "preg.or <b16> %some, %all, %some : M": lane < count - 5,
        "preg.and <b16> %some, %all, %all : M": lane < count - 5,
    }
    if name == "i32":
        masks["preg.cast %some <PK_B32> : M -> M"] = 2 * lane < count - 5
    else:
        masks["preg.cast %some <UNPK_B16> : M -> M"] = lane % 2 == 0
    lines = [f"%t = ave.hir.{op} %r = ave.hir.vsel %t, %x, %y : M, V" for op in masks]
    assert_array_equal(each(lines, x, y), [np.where(mask, x, y) for mask in masks.values()])


@pytest.mark.parametrize("name", ["i16", "i64", "f32"])
def test_moves_across_lanes(each, operands, name):
    x, y = operands(name)
    count, both, zeros = len(x), np.concatenate([x, y]), np.zeros_like(x)
    woven = np.stack([x, y], 1).ravel()
    moves = {
        "%r = ave.hir.scalar_broadcast %three : T -> V": zeros + 3,
        "%r = ave.hir.broadcast %three, %some : T, M -> V": 3 * (np.arange(count) < count - 5),
        "%r = ave.hir.vector_broadcast %x, %all, true : V, M -> V": zeros + x[0],
        "%r = ave.hir.vector_broadcast %x, %all, false : V, M -> V": zeros + x[-1],
        "%r = ave.hir.vci %three, <DECREASE> : T, V": 3 - np.arange(count),
        "%r, %t = ave.hir.vintlv %x, %y : V, V": woven[:count],
        "%t, %r = ave.hir.vintlv %x, %y : V, V": woven[count:],
        "%r, %t = ave.hir.vdintlv %x, %y : V, V": both[::2],
        "%t, %r = ave.hir.vdintlv %x, %y : V, V": both[1::2],
        "%t = arith.constant 5 : i16 %r = ave.hir.vslide %x, %y, %t : V, i16 -> V": both[5:][
            :count
        ],
        "%r = ave.hir.vpack %x, 1 : V -> V": np.concatenate([zeros[::2], x[::2]]),
        "%r = ave.hir.vunpack %x, 0 : V -> V": np.stack([x, zeros], 1).ravel()[:count],
    }
    assert_array_equal(each(list(moves), x, y), [row.astype(x.dtype) for row in moves.values()])


@pytest.mark.parametrize("name", ["i8", "i32", "i64", "f16", "f32"])
def test_reductions_leave_out_inactive_lanes(each, operands, name):
    x, y = operands(name)
    x = x if name[0] == "i" else np.round(x)
    active = x[:-5]
    wanted = {"add": active.sum(dtype=x.dtype), "min": active.min(), "max": active.max()}
    if name[0] == "i":
        wanted["xori"] = np.bitwise_xor.reduce(active)
        wanted |= {
            "umin": active[unsigned(active).argmin()],
            "umax": active[unsigned(active).argmax()],
        }
    got = each([f"%r = ave.hir.reduction <{kind}>, %x, %some : V, M -> V" for kind in wanted], x, y)
    assert_array_equal(got[:, 0], list(wanted.values()))
    assert not got[:, 1:].any()


EVEN = "part = #ave.vcvt_part_type<part_even>"
FIRST = "pp = #ave.vcvt_pp_type<pp0>"
SIGNS = [-2.5, -1.5, -0.5, 0.5, 1.5, 2.5]


@pytest.mark.parametrize(
    ("source", "target", "op", "values", "wanted"),
    [
        ("f16", "f32", "vextf %x, <part_even>, %m : S, R, M", [1.5, np.inf], [1.5, np.inf]),
        ("f8E4M3FN", "f32", "vextf %x, <part_even>, %m : S, R, M", [448, 2**-9, np.nan], None),
        ("f8E5M2", "f32", "vextf %x, <part_even>, %m : S, R, M", [-57344, np.inf], None),
        ("f32", "bf16", "vtruncf %x, <rint>, false, <part_even>, %m : S, R, M", [257], [256]),
        ("f32", "f16", "vtruncf %x, <ceil>, false, <part_even>, %m : S, R, M", [2048.5], [2050]),
        ("f32", "f16", "vtruncf %x, <rint>, true, <part_even>, %m : S, R, M", [-1e9], [-65504]),
        (
            "f32",
            "f8E4M3FN",
            "vtruncf %x, <rint>, false, <part_even>, %m : S, R, M",
            [17, -0.003, 500],
            [16, -(2**-8), np.nan],
        ),
        (
            "f32",
            "f8E5M2",
            "vtruncf %x, <rint>, true, <part_even>, %m : S, R, M",
            [11, 1e9],
            [12, 57344],
        ),
        ("i8", "i32", f"vextsi %x, %m {{{FIRST}}} : S, R, M", [-3], [-3]),
        ("i16", "i32", f"vextui %x, %m {{{EVEN}}} : S, R, M", [-3], [65533]),
        ("i32", "i8", f"vtrunci %x, false, %m {{{FIRST}}} : S, R, M", [300, -1], [44, -1]),
        ("i8", "i16", f"vextui %x, %m {{{EVEN}}} : S, R, M", [-3], [253]),
        ("i32", "i64", f"vextui %x, %m {{{EVEN}}} : S, R, M", [-1, 7], [2**32 - 1, 7]),
        ("i64", "i32", f"vtrunci %x, false, %m {{{EVEN}}} : S, R, M", [2**32 + 5, -1], [5, -1]),
        # The chip saturates only to unsigned bytes.
        ("i32", "i8", f"vtrunci %x, true, %m {{{FIRST}}} : S, R, M", [300, -300], [-1, 0]),
        (
            "i32",
            "i16",
            f"vtrunci %x, true, %m {{{EVEN}, uni = #hivm.unsigned_mode<si2ui>}} : S, R, M",
            [-5, 70000],
            [0, -1],
        ),
        (
            "f32",
            "i32",
            "vfptosi %x, <trunc>, %m {sat = true} : S, M, R",
            [-1.9, 3e9, -3e9, np.nan],
            [-1, 2**31 - 1, -(2**31), 0],
        ),
        (
            "f32",
            "i16",
            f"vfptosi %x, <round>, %m {{{EVEN}, sat = false}} : S, M, R",
            [65537.5],
            [2],
        ),
        ("f16", "i8", "vfptoui %x, <trunc>, true, <part_even>, %m : S, M, R", [-4, 255.5], [0, -1]),
        (
            "i32",
            "f32",
            "vsitofp %x, %m {rnd = #hivm.round_mode<rint>} : S, M, R",
            [2**24 + 3],
            [2**24 + 4],
        ),
        ("i8", "f16", "vuitofp %x, <part_even>, %m : S, M, R", [-1], [255]),
        ("f32", "f32", "vtrc %x, <floor>, %m : S, M, R", SIGNS, [-3, -2, -1, 0, 1, 2]),
        ("f32", "f32", "vtrc %x, <rint>, %m : S, M, R", SIGNS, [-2, -2, 0, 0, 2, 2]),
    ],
)
def test_conversions_keep_each_element_in_its_wide_lane(run, source, target, op, values, wanted):
    sizes = [np.dtype(DTYPES[name]).itemsize for name in (source, target)]
    lane = min(max(sizes), 4)
    load = {1: "NORM", 2: f"UNPK_B{8 * sizes[0]}", 4: "UNPK4_B8"}[max(lane // sizes[0], 1)]
    store = {1: "NORM", 2: "PK", 4: "PK4"}[max(lane // sizes[1], 1)]
    body = f"""%m = ave.hir.pge <ALL> : M
        %x = ave.hir.vload <{load}> %a[%c0] : !a into S
        %r = ave.hir.{op}
        ave.hir.masked_store <{store}_B{8 * max(lane, sizes[1])}> %o[%c0], %m, %r : !o, M, R"""
    count = 256 // lane
    for letter, element in zip("SRM", (source, target, "i1"), strict=True):
        body = body.replace(f" {letter}", f" vector<{count}x{element}>")
    a = np.resize(values, count).astype(DTYPES[source])
    got = run(body, a=a, o=np.zeros(count, DTYPES[target]))["o"]
    assert_array_equal(got.astype(float), np.resize(wanted or values, count))


def test_odd_and_even_parts_together_convert_a_full_register(run, random):
    x = random(128, np.float16)
    body = """%m = ave.hir.pge <ALL> : vector<64xi1>  %all = ave.hir.pge <ALL> : vector<128xi1>
        %x = ave.hir.vload <NORM> %a[%c0] : !a into vector<128xf16>
        %odd = ave.hir.vextf %x, <part_odd>, %m : vector<128xf16>, vector<64xf32>, vector<64xi1>
        %even = ave.hir.vextf %x, <part_even>, %m : vector<128xf16>, vector<64xf32>, vector<64xi1>
        %0 = ave.hir.vtruncf %odd, <rint>, false, <part_even>, %m
            : vector<64xf32>, vector<128xf16>, vector<64xi1>
        %1 = ave.hir.vtruncf %even, <rint>, false, <part_odd>, %m
            : vector<64xf32>, vector<128xf16>, vector<64xi1>
        %r = ave.hir.vor %0, %1, %all : vector<128xf16>, vector<128xi1>
        ave.hir.masked_store <NORM_B16> %a[%c0], %all, %r : !a, vector<128xi1>, vector<128xf16>"""
    assert_array_equal(run(body, a=x)["a"], x.reshape(-1, 2)[:, ::-1].ravel())
