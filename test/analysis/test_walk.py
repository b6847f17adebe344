import tilenpu_dialects
from tilenpu._ir import name_of, walk
from tilenpu_dialects import syntax
from tilenpu_dialects.mlir import ir

SCAN = """
func.func @f(%x: tensor<8xf32>) {
  %0 = "tt.scan"(%x) <{axis = 0 : i32, reverse = false}> ({
  ^bb0(%a: f32, %b: f32):
    %sum = arith.addf %a, %b : f32
    tt.scan.return %sum : f32
  }) : (tensor<8xf32>) -> tensor<8xf32>
  return
}
"""


def test_an_op_that_lacks_its_region_hides_no_other_ops_region():
    with tilenpu_dialects.context():
        module = syntax.parse(SCAN, "test")
        ir.Operation.create("tt.scan", ip=ir.InsertionPoint.at_block_begin(module.body))
        assert "arith.addf" in map(name_of, walk(module.operation))
