// RUN: tilenpu-compile %s --emit=ascendc | FileCheck %s

// CHECK: __global__ __mix__(1, {{[12]}}) void product_kernel(
// CHECK: if ASCEND_IS_AIC {
// CHECK: uint32_t l0_turn = beginProducts();
// CHECK: LocalTensor<half> [[A:[a-z_0-9]+]](TPosition::A1, {{[0-9]+}}, 2048);
// CHECK-NEXT: loadFractals([[A]], {{[a-z_0-9]+}}, 32, 64, 32, 64);
// CHECK: LocalTensor<float> [[C:[a-z_0-9]+]](TPosition::CO1, 0, 512);
// CHECK-NEXT: multiply<half, false, true, false>([[C]], 32, {[[A]], 32, 32}, {{.*}}, 64, 16}, 64, 1, l0_turn);
// CHECK: storeSums({{.*}}, [[C]], 32, 16, 16, 32, QuantMode_t::NoQuant, false);
// CHECK: CrossCoreSetFlag<2, PIPE_FIX>([[FLAG:[0-9]+]]);
// CHECK: endProducts();
// CHECK: if ASCEND_IS_AIV {
// CHECK: CrossCoreWaitFlag([[FLAG]]);
// CHECK: Exp(
func.func @product(%a: memref<32x64xf16>, %b: memref<64x16xf16>, %out: memref<32x16xf32>) {
  %true = arith.constant true
  %m = arith.constant 32 : index
  %k = arith.constant 64 : index
  %n = arith.constant 16 : index
  %ea = tensor.empty() : tensor<32x64xf16>
  %eb = tensor.empty() : tensor<64x16xf16>
  %left = hivm.hir.load ins(%a : memref<32x64xf16>) outs(%ea : tensor<32x64xf16>) -> tensor<32x64xf16>
  %right = hivm.hir.load ins(%b : memref<64x16xf16>) outs(%eb : tensor<64x16xf16>) -> tensor<64x16xf16>
  %empty = tensor.empty() : tensor<32x16xf32>
  %c = hivm.hir.mmadL1 ins(%left, %right, %true, %m, %k, %n : tensor<32x64xf16>, tensor<64x16xf16>, i1, index, index, index) outs(%empty : tensor<32x16xf32>) -> tensor<32x16xf32>
  %e = hivm.hir.vexp ins(%c : tensor<32x16xf32>) outs(%empty : tensor<32x16xf32>) -> tensor<32x16xf32>
  hivm.hir.store ins(%e : tensor<32x16xf32>) outs(%out : memref<32x16xf32>)
  return
}
