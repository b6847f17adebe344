"""For onnx_fuzz.py: each op's operands, attributes and number of results, given the first one."""

import numpy as np
import onnx
from onnx import helper

MAKERS = {}
EXACT = ["Neg", "Abs", "Transpose", "Slice", "Gather", "Concat", "Reshape", "Expand", "Pad", "Tile"]
"""These may follow another op, as they do not magnify its rounding."""
DTYPES = {
    "float": "float32",
    "float16": "float16",
    "double": "float64",
    "bool": "bool",
    **{f"{u}int{bits}": f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)},
}


def dtype_for(g, op):
    schema = onnx.defs.get_schema(op, 21)
    return g.pick(*(DTYPES[t] for t in DTYPES if f"tensor({t})" in schema.inputs[0].types))


def makes(ops, least_rank=0, most_rank=4):
    def register(make):
        make.ranks = least_rank, most_rank
        MAKERS.update(dict.fromkeys(ops.split(), make))

    return register


def some(g, **attributes):
    return {name: value for name, value in attributes.items() if g.pick(True, False)}


def like(g, x, shape=None):
    """Of a shape that broadcasts with it, by default."""
    if shape is None:
        shape = [g.pick(size, size, 1) for size in x.shape[g.pick(0, 0, 1, x.ndim) :]]
    return g.array(x.dtype, shape)


def given(g, array):
    """An input, or else a constant."""
    return g.input(array) if g.pick(True, True, False) else np.array(array)


def axes_of(g, x):
    chosen = g.random.sample(range(x.ndim), g.random.randint(1, x.ndim))
    return [axis - g.pick(0, x.ndim) for axis in chosen]


def places(g, size, shape):
    return given(g, np.array(g.integers(-size, size, shape), g.pick("int64", "int64", "int32")))


@makes(
    "Abs Neg Sign Relu Floor Ceil Round Sqrt Exp Log Reciprocal Sigmoid Tanh Erf Sin Cos Tan Asin "
    "Acos Atan Sinh Cosh Asinh Acosh Atanh Softplus Softsign HardSwish Mish Not BitwiseNot IsNaN "
    "Identity Size Gelu NonZero"
)
def _(g, x):
    return [x], {}


@makes("Elu Celu LeakyRelu ThresholdedRelu Selu HardSigmoid")
def _(g, x):
    return [x], some(g, alpha=g.pick(0.25, 2.0))


@makes("Shrink")
def _(g, x):
    return [tamed(x)], some(g, bias=1.0, lambd=2.0)


@makes("IsInf")
def _(g, x):
    return [x], some(g, detect_negative=0, detect_positive=0)


@makes(
    "Add Sub Mul Equal Less Greater LessOrEqual GreaterOrEqual And Or Xor BitwiseAnd BitwiseOr "
    "BitwiseXor PRelu"
)
def _(g, x):
    return [x, given(g, like(g, x))], {}


@makes("Max Min Sum Mean")
def _(g, x):
    return [x, *(given(g, like(g, x)) for _ in range(g.pick(0, 1, 1, 2)))], {}


def divisor(g, x):
    y = like(g, x)
    return given(
        g, y if x.dtype.kind == "f" else np.where(np.isin(y, (0, -1)), 3, y).astype(y.dtype)
    )


@makes("Div")
def _(g, x):
    return [x, divisor(g, x)], {}


@makes("Mod")
def _(g, x):
    x[...] = np.clip(x, -(2**53), 2**53) if x.dtype.name.endswith("int64") else x  # fmod in f64
    y = divisor(g, x)
    y[...] = np.clip(y, -(2**53), 2**53) if x.dtype.name.endswith("int64") else y
    return [x, y], {"fmod": int(x.dtype.kind == "f" or g.pick(0, 1))}


def tamed(x, limit=9):
    """Where an integer overflows, onnxruntime goes through floats, and ONNX has no rule."""
    if x.dtype.kind in "iu":
        x[...] = np.clip(x, -limit, limit)
    return x


@makes("Pow")
def _(g, x):
    exponent = like(g, x) if x.dtype.kind == "f" else abs(tamed(like(g, x), 5))
    return [
        tamed(x),
        given(g, g.pick(exponent, np.array(g.pick(2, 3, 0), g.pick(x.dtype, int)))),
    ], {}


@makes("BitShift")
def _(g, x):
    by = np.array(g.integers(0, 8 * x.itemsize, x.shape), x.dtype)
    return [x, given(g, by)], {"direction": g.pick("LEFT", "RIGHT")}


@makes("Where")
def _(g, x):
    y = g.input(g.array(g.pick(*DTYPES.values()), x.shape))
    return [x, y, given(g, like(g, y))], {}


@makes("Clip")
def _(g, x):
    bounds = (np.nan_to_num(like(g, x, [])) for _ in range(2))
    return [x, *(given(g, each) if g.pick(1, 1, 0) else None for each in bounds)], {}


@makes("Cast")
def _(g, x):
    to = np.dtype(g.pick(*DTYPES.values()))
    if x.dtype.kind == "f" and to.kind in "iu":  # others have no defined result
        x[...] = np.clip(np.nan_to_num(x), -100 * (to.kind == "i"), 100)
        x[x == 100] = min(np.iinfo(to).max * 0.75, np.finfo(x.dtype).max)
    return [x], {"to": helper.np_dtype_to_tensor_dtype(to)}


def reduction(g, x):
    axes = [axes_of(g, x)] if x.ndim and g.pick(1, 1, 0) else []
    return [x, *axes], some(g, keepdims=0, noop_with_empty_axes=g.pick(0, 0, 1))


@makes("ReduceMax ReduceMin")
def _(g, x):
    return reduction(g, x)


@makes("ReduceSum ReduceMean ReduceL1 ReduceL2 ReduceSumSquare")
def _(g, x):
    return reduction(g, tamed(x, 1000))


@makes("ReduceProd ReduceLogSum ReduceLogSumExp", 0, 2)
def _(g, x):
    assert x.dtype.kind == "f"
    return reduction(g, x)


@makes("ArgMax ArgMin", 1)
def _(g, x):
    x[x != x] = 0  # ONNX gives NaN no place
    return [x], some(g, axis=g.axis(x), keepdims=0, select_last_index=1)


@makes("Softmax LogSoftmax Flatten LpNormalization", 1)
def _(g, x):
    x[x == np.inf] = 0  # which makes all NaN, but not in onnxruntime
    return [x], {"axis": g.axis(x)}


@makes("Hardmax", 1)
def _(g, x):
    return [finite(x)], {"axis": g.axis(x)}


@makes("CumSum", 1)
def _(g, x):
    return [x, g.axis(x)], some(g, exclusive=1, reverse=1)


@makes("TopK", 1)
def _(g, x):
    axis, x[x != x] = g.axis(x), 0
    return [x, [g.random.randint(1, x.shape[axis])]], {"axis": axis, **some(g, largest=0)}, 2


@makes("Transpose", 1)
def _(g, x):
    return [x], some(g, perm=g.random.sample(range(x.ndim), x.ndim))


@makes("Reshape")
def _(g, x):
    return [x, g.pick([-1], [0, -1], [1, *x.shape[::-1]], [-1, *x.shape[-1:]])], some(
        g, allowzero=1
    )


@makes("Squeeze", 1)
def _(g, x):
    return [x, *g.pick([], [[x.shape.index(1) - g.pick(0, x.ndim)]])], {}


@makes("Unsqueeze")
def _(g, x):
    return [x, axes_of(g, x[None, None])[:2]], {}


@makes("Shape")
def _(g, x):
    return [x], some(g, start=g.pick(-9, -1, 1, 9), end=g.pick(-9, -1, 2, 9))


@makes("Expand")
def _(g, x):
    return [x, [*g.shape(0, 1), *(g.pick(1, 3) if n == 1 else g.pick(1, n) for n in x.shape)]], {}


@makes("Tile", 1, 3)
def _(g, x):
    return [x, [g.pick(0, 1, 1, 1, 2, 2, 3) for _ in x.shape]], {}


@makes("Slice", 1)
def _(g, x):
    axes, bounds = axes_of(g, x), (-(2**63) + 1, -20, -3, -1, 0, 0, 1, 2, 4, 20, 2**62)
    starts, ends = ([g.pick(*bounds) for _ in axes] for _ in range(2))
    return [x, starts, ends, axes, [g.pick(1, 1, 1, 2, -1, -2) for _ in axes]], {}


@makes("Concat", 1)
def _(g, x):
    axis, shape = g.axis(x), list(x.shape)
    shape[axis] = g.pick(0, 1, 4)
    return [x, given(g, like(g, x, shape)), *g.pick([], [x])], {"axis": axis}


@makes("Split", 1)
def _(g, x):
    axis = g.axis(x)
    first = g.random.randint(0, x.shape[axis])
    if g.pick(True, False):
        return [x], {"axis": axis, "num_outputs": 2}, 2
    return [x, [first, x.shape[axis] - first]], {"axis": axis}, 2


@makes("Pad", 1)
def _(g, x):
    mode, axes = g.pick("constant", "constant", "edge", "reflect", "wrap"), axes_of(g, x)
    pads = [g.pick(0, 1, 2, -1 if mode == "constant" else 0) for _ in 2 * axes]
    return [x, pads, g.pick(None, like(g, x, [])), axes], {"mode": mode}


@makes("Trilu", 2)
def _(g, x):
    return [x, *g.pick([], [-2], [1], [20])], some(g, upper=0)


@makes("EyeLike", 2, 2)
def _(g, x):
    return [x], some(g, k=g.pick(-1, 2), dtype=onnx.TensorProto.FLOAT)


@makes("DepthToSpace", 2, 2)
def _(g, x):
    y = g.input(like(g, x, [2, 8, *x.shape]))
    return [y], {"blocksize": 2, "mode": g.pick("DCR", "CRD")}


@makes("SpaceToDepth", 2, 2)
def _(g, x):
    return [g.input(like(g, x, [*x.shape, 4, 6]))], {"blocksize": 2}


@makes("ReverseSequence", 2)
def _(g, x):
    time = g.pick(0, 1)
    lengths = given(g, g.integers(1, x.shape[time] + 1, x.shape[1 - time]))
    return [x, lengths], {"time_axis": time, "batch_axis": 1 - time}


@makes("Gather", 1)
def _(g, x):
    axis = g.axis(x)
    return [x, places(g, x.shape[axis], g.shape(0, 2))], {"axis": axis}


@makes("GatherElements", 1)
def _(g, x):
    axis, shape = g.axis(x), [g.pick(size, size, min(size, 2)) for size in x.shape]
    shape[axis] = g.pick(1, 4)
    return [x, places(g, x.shape[axis], shape)], {"axis": axis}


@makes("GatherND", 1)
def _(g, x):
    batch = g.random.randrange(x.ndim)
    sizes = np.array(x.shape[batch : g.random.randint(batch + 1, x.ndim)])
    at = g.integers(-sizes, sizes, [*x.shape[:batch], *g.shape(0, 2), len(sizes)])
    return [x, given(g, at)], {"batch_dims": batch}


def combination(g, x):
    how = g.pick("none", "none", "add", "add", "mul", "max", "min")
    assert how in ("none", "add", "mul") or not np.isnan(x).any()
    return how


@makes("ScatterElements", 1)
def _(g, x):
    axis, shape = g.axis(x), [g.pick(size, size, min(size, 2)) for size in x.shape]
    shape[axis], how = g.pick(1, 4), combination(g, x)
    operands = [
        x,
        places(g, x.shape[axis], shape),
        given(g, np.nan_to_num(like(g, x, shape), posinf=9, neginf=-9)),
    ]
    return operands, {"axis": axis, "reduction": how}


@makes("ScatterND", 1)
def _(g, x):
    sizes, count = np.array(x.shape[: g.random.randint(1, x.ndim)]), g.shape(1, 2)
    updates = np.nan_to_num(like(g, x, [*count, *x.shape[len(sizes) :]]), posinf=9, neginf=-9)
    at = g.integers(-sizes, sizes, [*count, len(sizes)])
    return [x, given(g, at), given(g, updates)], {"reduction": combination(g, x)}


@makes("OneHot", 0, 3)
def _(g, x):
    at, values = g.input(g.integers(-7, 7, x.shape)), np.array([2, 5], g.pick("float32", "int64"))
    return [at, 5, values], some(g, axis=g.axis(x[None]))


@makes("Range", 0, 0)
def _(g, x):
    start, limit = np.array(g.integers(-9, 9, [2]), x.dtype)
    return [given(g, start), limit, np.array(g.pick(1, 2, -3), x.dtype)], {}


@makes("MatMul", 1)
def _(g, x):
    shape = g.pick([x.shape[-1]], [x.shape[-1], 3], [*x.shape[-3:-2], x.shape[-1], 2])
    return [x, given(g, like(g, x, shape))], {}


@makes("Gemm", 2, 2)
def _(g, x):
    a, b = g.pick(0, 1), g.pick(0, 1)
    y = like(g, x, [x.shape[1 - a], 3][:: -1 if b else 1])
    bias = g.pick([], [like(g, x, g.pick([], [3], [x.shape[a], 1]))])
    return [x, given(g, y), *bias], {"transA": a, "transB": b, **some(g, alpha=0.5, beta=2.0)}


@makes("Einsum", 2, 2)
def _(g, x):
    equation = g.pick("ij,jk->ik", "ij,jk->ki", "ij,jk", "ij,jk->j", "ij,jk->ijk", "...j,jk->k...")
    return [x, given(g, like(g, x, [x.shape[1], 3]))], {"equation": equation}


def any_bytes(g, dtype, shape):
    return np.array(g.integers(0, 256, shape), "uint8").view(dtype)


@makes("MatMulInteger", 2)
def _(g, x):
    # On some hosts onnxruntime saturates the sums of uint8 by int8, so those stay small.
    kind = g.pick("int8", "uint8")
    b = any_bytes(g, kind, [x.shape[-1], 3]) // np.array(2 if kind != x.dtype else 1, kind)
    zeros = any_bytes(g, x.dtype, []), any_bytes(g, kind, g.pick([], [3]))
    return [x, given(g, b), *(given(g, each) for each in zeros[: g.pick(0, 1, 2, 2)])], {}


def scales(g, x, dtype):
    axis = g.axis(x)
    shape = g.pick([], [x.shape[axis]])
    scale = np.array(2.0 ** g.integers(-3, 2, shape), "float32")
    zero = g.pick([], [given(g, any_bytes(g, dtype, shape))], [any_bytes(g, dtype, shape)])
    return [x, given(g, scale), *zero], {"axis": axis}


@makes("QuantizeLinear", 1)
def _(g, x):
    x[x != x] = 0
    return scales(g, x, g.pick("int8", "uint8"))


@makes("DequantizeLinear", 1)
def _(g, x):
    return scales(g, x, x.dtype)


@makes("DynamicQuantizeLinear", 1)
def _(g, x):
    x[~np.isfinite(x)] = 0
    return [x], {}, 3


def window(g, x, **more):
    def each(*choices):
        return [g.pick(*choices) for _ in x.shape[2:]]

    pads = g.pick(
        {"pads": each(0, 1) + each(0, 1)},
        {"auto_pad": g.pick("SAME_UPPER", "SAME_LOWER", "VALID")},
        {},
    )
    steps = some(
        g, strides=each(1, 2, 3), **({} if "auto_pad" in pads else {"dilations": each(1, 2)})
    )
    kernel = each(1, 2, 2, 3)
    extents = (np.array(kernel) - 1) * steps.get("dilations", 1) + 1
    assert (extents <= x.shape[2:]).all()  # onnx and onnxruntime give other shapes otherwise
    return {"kernel_shape": kernel, **pads, **steps, **some(g, **more)}


def finite(x):
    """onnxruntime's vector code drops a NaN in some lanes, and multiplies the padding in some."""
    x[~np.isfinite(x)] = 1
    return x


@makes("MaxPool", 3, 5)
def _(g, x):
    return [finite(x)], window(g, x, ceil_mode=1), g.pick(1, 1, 2)


@makes("AveragePool", 3, 5)
def _(g, x):
    return [x], window(g, x, ceil_mode=1, count_include_pad=1)


@makes("LpPool", 3, 5)
def _(g, x):
    return [x], window(g, x, ceil_mode=1, p=g.pick(1, 3))


@makes("GlobalAveragePool GlobalMaxPool GlobalLpPool MeanVarianceNormalization", 3)
def _(g, x):
    return [finite(x)], {}


@makes("Conv", 3, 5)
def _(g, x):
    attributes, groups = window(g, x), g.pick(1, 1, x.shape[1])
    w = finite(like(g, x, [2 * groups, x.shape[1] // groups, *attributes["kernel_shape"]]))
    bias = g.pick([], [like(g, x, [2 * groups])])
    return [finite(x), given(g, w), *bias], {**attributes, "group": groups}


@makes("ConvTranspose", 3, 4)
def _(g, x):
    attributes, groups = window(g, x), g.pick(1, 1, x.shape[1])
    w = finite(like(g, x, [x.shape[1], 2, *attributes["kernel_shape"]]))
    more = some(
        g, output_padding=[step - 1 for step in attributes.get("strides", [1] * (x.ndim - 2))]
    )
    bias = g.pick([], [like(g, x, [2 * groups])])
    return [finite(x), given(g, w), *bias], {**attributes, **more, "group": groups}


@makes("ConvInteger", 4, 4)
def _(g, x):
    attributes = window(g, x)
    w = any_bytes(g, x.dtype, [2, x.shape[1], *attributes["kernel_shape"]])
    zeros = [any_bytes(g, x.dtype, []) for _ in range(g.pick(0, 1, 2))]
    return [x, given(g, w), *zeros], attributes


@makes("BatchNormalization", 2)
def _(g, x):
    return [x, *(abs(finite(like(g, x, x.shape[1:2]))) for _ in range(4))], some(g, epsilon=0.1)


@makes("InstanceNormalization", 3)
def _(g, x):
    return [x, *(finite(like(g, x, x.shape[1:2])) for _ in range(2))], {"epsilon": 0.1}


@makes("LayerNormalization", 1)
def _(g, x):
    axis = g.axis(x)
    weights = (finite(like(g, x, x.shape[axis:])) for _ in range(g.pick(1, 2)))
    return [x, *weights], {"axis": axis, "epsilon": 0.1}


@makes("LRN", 4, 4)
def _(g, x):
    return [finite(x)], {"size": g.pick(1, 3, 5), **some(g, alpha=0.5, beta=0.5, bias=2.0)}


@makes("Resize", 4, 4)
def _(g, x):
    mode = g.pick("nearest", "linear", "cubic") if x.dtype.kind == "f" else "nearest"
    attributes = some(
        g,
        coordinate_transformation_mode=g.pick("align_corners", "asymmetric", "pytorch_half_pixel"),
        nearest_mode=g.pick("floor", "ceil", "round_prefer_ceil"),
    )
    factors = np.array([1, 1, g.pick(0.5, 1.5, 2), g.pick(1, 2, 4)], "float32")
    how = g.pick([factors], [None, [*x.shape[:2], g.pick(1, 4, 8), g.pick(2, 16)]])
    return [finite(x), None, *how], {"mode": mode, **attributes}


@makes("GridSample", 4, 4)
def _(g, x):
    grid = given(g, np.array((g.integers(-40, 40, [x.shape[0], 2, 3, 2]) + 0.3) / 20, x.dtype))
    more = some(g, mode="nearest", align_corners=1, padding_mode=g.pick("border", "reflection"))
    return [finite(x), grid], more
