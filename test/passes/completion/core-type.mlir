// RUN: tilenpu-opt %s --hivm-infer-func-core-type | FileCheck %s

!l1 = memref<64xf16, #hivm.address_space<cbuf>>
!ub = memref<64xf16, #hivm.address_space<ub>>

// CHECK: @cube({{.*}}#hivm.func_core_type<AIC>
func.func @cube(%x: f16, %a: !l1) {
  hivm.hir.vbrc ins(%x : f16) outs(%a : !l1)
  return
}

// CHECK: @both({{.*}}#hivm.func_core_type<MIX>
func.func @both(%x: f16, %a: !l1, %b: !ub) {
  hivm.hir.vbrc ins(%x : f16) outs(%a : !l1)
  hivm.hir.vbrc ins(%x : f16) outs(%b : !ub)
  return
}

// CHECK: @scalar({{.*}}#hivm.func_core_type<AIV>
func.func @scalar() {
  return
}
