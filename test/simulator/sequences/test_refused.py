"""An op that cannot be executed is refused by name, also after it has been through the compiler."""

import numpy as np
import pytest

import tilenpu

KERNEL = """
!gm = memref<16x16xf16>
!tile = tensor<16x16xf16>
!offsets = tensor<16x16xi32>
func.func @kernel(%x: !gm) {{
  %one = arith.constant 1 : i32
  %empty = tensor.empty() : !tile
  %a = hivm.hir.load ins(%x : !gm) outs(%empty : !tile) -> !tile
  %i = arith.constant dense<0> : !offsets
  {op}
  return
}}
"""


@pytest.mark.parametrize(
    "op",
    [
        "%0 = hivm.hir.get_sys_cnt -> i64",
        "hivm.hir.set_atomic kind = <add>[type = f32]",
        'hivm.hir.custom "mine" ins(%x : !gm)',
        '%0 = hivm.hir.custom "mine" ins(%a : !tile) outs(%empty : !tile) -> !tile',
        "hivm.hir.mix_matmul ins(%x, %x : !gm, !gm) outs(%x : !gm)",
        "hivm.hir.scatter_store ins(%i : !offsets, %a : !tile, %one : i32) outs(%x : !gm)",
        "%0 = hivm.hir.gather_load ins(%x : !gm, %i : !offsets, %one : i32)"
        " outs(%empty : !tile) -> !tile",
    ],
)
def test_refused(op):
    name = next(word for word in op.split() if word.startswith("hivm."))
    with pytest.raises(tilenpu.CompileError, match=f"cannot execute '{name}'"):
        tilenpu.compile(KERNEL.format(op=op)).launch((1,), np.zeros((16, 16), np.float16))
