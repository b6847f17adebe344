"""`hivm.hir.matmul` against NumPy, on sizes that end in ragged tiles."""

import numpy as np
import pytest

import tilenpu

KERNEL = """
!a = memref<?x?x{element}>
!c = memref<?x?x{result}>
func.func @kernel(%a: !a, %b: !a, %bias: memref<?x{total}>, %c: !c) {{
  hivm.hir.matmul ins(%a, %b : !a, !a) outs(%c : !c) bias = %bias : memref<?x{total}> {flags}
  return
}}
"""
DTYPES = {"f16": np.float16, "f32": np.float32, "i8": np.int8, "i32": np.int32}


@pytest.mark.parametrize(
    ("element", "total", "result", "flags", "blocks"),
    [
        ("f16", "f32", "f16", "", 1),
        ("f32", "f32", "f32", "a_transpose", 3),
        ("i8", "i32", "i32", "b_transpose", 8),
    ],
)
def test_product(element, total, result, flags, blocks):
    random = np.random.default_rng(0)
    a, b, bias = (random.integers(-2, 3, shape) for shape in ((150, 300), (300, 141), (141,)))
    c = np.zeros((150, 141), DTYPES[result])
    program = tilenpu.compile(
        KERNEL.format(element=element, total=total, result=result, flags=flags)
    )
    with tilenpu.device(check=True):
        program.launch(
            (blocks,),
            np.ascontiguousarray(a.T if flags == "a_transpose" else a, DTYPES[element]),
            np.ascontiguousarray(b.T if flags == "b_transpose" else b, DTYPES[element]),
            bias.astype(DTYPES[total]),
            c,
        )
    np.testing.assert_array_equal(c, a @ b + bias)
