import numpy as np
import pytest
from ml_dtypes import bfloat16
from numpy.testing import assert_array_equal

import tilenpu

BARRIER = "hivm.hir.pipe_barrier[<PIPE_ALL>]"
NAMES = {np.float16: "f16", bfloat16: "bf16", np.float32: "f32", np.int8: "i8", np.int32: "i32"}


def plain(matrix):
    return f"memref<{matrix.shape[0]}x{matrix.shape[1]}x{NAMES[matrix.dtype.type]}, #gm>"


def fractals(shape, dtype, space):
    lanes = 16 if space == "l0c" else 32 // np.dtype(dtype).itemsize
    sizes = (-(-shape[1] // lanes), -(-shape[0] // 16), 16, lanes)
    return f"memref<{'x'.join(map(str, sizes))}x{NAMES[dtype]}, #{space}>"


@pytest.fixture(params=["builtin", "vendor"])
def multiply(kernel, request):
    """a @ b through L1 and L0C, `times` over, under the checker."""
    if request.param == "vendor":
        pytest.importorskip("ascendnpuir")

    def run(a, b, out, flags=(), fixpipe="", bias=None, times=1):
        (m, k), n = a.shape, b.shape[1]
        sums = np.int32 if a.dtype == np.int8 else np.float32
        stored = [
            np.ascontiguousarray(matrix.T if f"{name}_transpose" in flags else matrix)
            for name, matrix in (("a", a), ("b", b))
        ] + ([] if bias is None else [bias])
        c = np.zeros((m, n), out)
        l1 = [fractals(matrix.shape, matrix.dtype.type, "l1") for matrix in stored[:2]]
        l1.append(f"memref<1x1x1x{n}x{NAMES[sums]}, #l1>")
        l0c = fractals((m, n), sums, "l0c")
        lines = [
            f"%{name} = arith.constant {v} : index"
            for name, v in zip("mkn", (m, k, n), strict=True)
        ]
        for i, matrix in enumerate(stored):
            lines += [
                f"%at{i} = arith.constant {i << 17} : i64",
                f"%l{i} = hivm.hir.pointer_cast(%at{i}) : {l1[i]}",
                f"hivm.hir.nd2nz {{dst_continuous}} ins(%g{i} : {plain(matrix)})"
                f" outs(%l{i} : {l1[i]})",
            ]
        lines += [BARRIER, f"%sums = hivm.hir.pointer_cast(%a0) : {l0c}"]
        bias_name, bias_type = ("", "") if bias is None else (", %l2", f", {l1[2]}")
        for i in range(times):
            lines += [
                f"%first{i} = arith.constant {str(i == 0).lower()}",
                f"hivm.hir.mmadL1 {{{', '.join(flags)}}} ins(%l0, %l1, %first{i}, %m, %k, %n"
                f"{bias_name} : {l1[0]}, {l1[1]}, i1, index, index, index{bias_type})"
                f" outs(%sums : {l0c})",
            ]
        lines += [
            BARRIER,
            f"hivm.hir.fixpipe {{enable_nz2nd{fixpipe}}} ins(%sums : {l0c}) outs(%c : {plain(c)})",
        ]
        parameters = [f"%g{i}: {plain(matrix)}" for i, matrix in enumerate(stored)]
        program = kernel(", ".join([*parameters, f"%c: {plain(c)}"]), "\n".join(lines), "AIC")
        with tilenpu.device(check=True, library=request.param):
            program.launch(1, *stored, c)
        return c

    return run


@pytest.fixture
def whole(random):
    """Small whole numbers, whose products are exact in every type."""
    return lambda shape, dtype: (random(shape, np.int8) // 32).astype(dtype)


@pytest.mark.parametrize("flags", [(), ("a_transpose",), ("b_transpose",)])
@pytest.mark.parametrize("dtype", [np.float16, bfloat16, np.float32, np.int8])
def test_ragged_products(multiply, whole, dtype, flags):
    a, b = whole((21, 37), dtype), whole((37, 40), dtype)
    out = np.int32 if dtype is np.int8 else np.float32
    assert_array_equal(multiply(a, b, out, flags), a.astype(int) @ b.astype(int))


def test_integer_sums_beyond_the_precision_of_a_float(multiply):
    a, b = np.full((16, 2049), 127, np.int8), np.full((2049, 32), 127, np.int8)
    assert_array_equal(multiply(a, b, np.int32), 127 * 127 * 2049)


@pytest.mark.parametrize(("dtype", "out"), [(np.float16, np.float32), (np.int8, np.int32)])
# The vendor's tool misnames the load of a bias that several products use.
@pytest.mark.parametrize(
    ("multiply", "times"), [("builtin", 3), ("vendor", 1)], indirect=["multiply"]
)
def test_a_bias_starts_the_accumulator_once(multiply, whole, dtype, out, times):
    a, b, bias = whole((16, 32), dtype), whole((32, 32), dtype), whole((1, 32), out)
    expected = times * (a.astype(int) @ b.astype(int)) + bias
    assert_array_equal(multiply(a, b, out, bias=bias, times=times), expected)


def test_fixpipe_casts_and_applies_relu(multiply, whole):
    a, b = whole((16, 16), np.float16), whole((16, 24), np.float16)
    clauses = (
        ", pre_quant = #hivm.fixpipe_pre_quant_mode<F322F16>"
        ", pre_relu = #hivm.fixpipe_pre_relu_mode<NORMAL_RELU>"
    )
    a[0, 0] = np.nan
    assert_array_equal(multiply(a, b, np.float16, fixpipe=clauses), np.fmax(a @ b, 0))


def test_l1_holds_fractals(kernel):
    x = np.arange(32 * 16, dtype=np.float32).reshape(32, 16)
    l1 = fractals(x.shape, np.float32, "l1")
    program = kernel(
        f"%x: {plain(x)}, %y: memref<512xf32, #gm>",
        f"""
        %l1 = hivm.hir.pointer_cast(%a0) : {l1}
        hivm.hir.nd2nz {{dst_continuous}} ins(%x : {plain(x)}) outs(%l1 : {l1})
        {BARRIER}
        %raw = hivm.hir.pointer_cast(%a0) : memref<512xf32, #l1>
        memref.copy %raw, %y : memref<512xf32, #l1> to memref<512xf32, #gm>
        """,
        "AIC",
    )
    y = np.zeros(512, np.float32)
    program.launch(1, x, y)
    assert_array_equal(y, np.concatenate([x[:, :8], x[:, 8:]]).ravel())
