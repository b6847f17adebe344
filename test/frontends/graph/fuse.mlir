// RUN: tilenpu-opt %s --graph-normalize --graph-fuse=max-ops=5 --split-input-file | FileCheck %s

!m = tensor<32x32xf32>
// CHECK-LABEL: func @softmax_is_one_kernel
// CHECK-COUNT-4: graph.kernel = 0
// CHECK-NOT: graph.kernel
func.func @softmax_is_one_kernel(%x: !m) -> !m {
  %y = linalg.softmax dimension(1) ins(%x : !m) outs(%x : !m) -> !m
  return %y : !m
}

// -----

!m = tensor<32x32xf32>
// The factor is stored, the transposed weights are read through, and the epilogue joins.
// CHECK-LABEL: func @around_a_matmul
// CHECK: graph.kernel = 0
// CHECK: math.exp
// CHECK: linalg.generic {{.*}} outs({{[^)]*}}) {
// CHECK: "reduction"]{{.*}}graph.kernel = 1
// CHECK: graph.kernel = 1
// CHECK: math.tanh
func.func @around_a_matmul(%x: !m, %w: !m) -> !m {
  %e = math.exp %x : !m
  %wt = linalg.transpose ins(%w : !m) outs(%x : !m) permutation = [1, 0]
  %product = linalg.matmul ins(%e, %wt : !m, !m) outs(%x : !m) -> !m
  %y = math.tanh %product : !m
  return %y : !m
}

// -----

!m = tensor<32x32xf32>
// CHECK-LABEL: func @a_matmul_stays_out_of_a_reduction
// CHECK: graph.kernel = 0
// CHECK: graph.kernel = 1
func.func @a_matmul_stays_out_of_a_reduction(%x: !m, %start: tensor<32xf32>) -> tensor<32xf32> {
  %product = linalg.matmul ins(%x, %x : !m, !m) outs(%x : !m) -> !m
  %sums = linalg.reduce { arith.addf } ins(%product : !m) outs(%start : tensor<32xf32>) dimensions = [1]
  return %sums : tensor<32xf32>
}

// -----

!v = tensor<32xf32>
// CHECK-LABEL: func @windows_do_not_recompute
// CHECK: graph.kernel = 0
// CHECK: graph.kernel = 1
func.func @windows_do_not_recompute(%x: !v, %w: tensor<3xf32>, %start: tensor<30xf32>) -> tensor<30xf32> {
  %e = math.exp %x : !v
  %y = linalg.conv_1d ins(%e, %w : !v, tensor<3xf32>) outs(%start : tensor<30xf32>) -> tensor<30xf32>
  return %y : tensor<30xf32>
}

// -----

!v = tensor<32xf32>
// CHECK-LABEL: func @long_chains_are_cut
// CHECK: graph.kernel = 0
// CHECK-COUNT-5: graph.kernel = 1
func.func @long_chains_are_cut(%x: !v) -> !v {
  %0 = math.exp %x : !v
  %1 = math.exp %0 : !v
  %2 = math.exp %1 : !v
  %3 = math.exp %2 : !v
  %4 = math.exp %3 : !v
  %5 = math.exp %4 : !v
  return %5 : !v
}
