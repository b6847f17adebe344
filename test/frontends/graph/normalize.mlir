// RUN: tilenpu-opt %s --graph-normalize --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func @constants_and_reshapes_fold
// CHECK-NEXT: %[[SUM:.*]] = arith.constant dense<{{\[}}[4, 6]]> : tensor<1x2xi32>
// CHECK-NEXT: return %[[SUM]], %arg0
func.func @constants_and_reshapes_fold(%x: tensor<2x3xf32>) -> (tensor<1x2xi32>, tensor<2x3xf32>) {
  %a = arith.constant dense<[1, 2]> : tensor<2xi32>
  %b = arith.constant dense<[3, 4]> : tensor<2xi32>
  %sum = arith.addi %a, %b : tensor<2xi32>
  %row = tensor.expand_shape %sum [[0, 1]] output_shape [1, 2] : tensor<2xi32> into tensor<1x2xi32>
  %flat = tensor.collapse_shape %x [[0, 1]] : tensor<2x3xf32> into tensor<6xf32>
  %back = tensor.expand_shape %flat [[0, 1]] output_shape [2, 3] : tensor<6xf32> into tensor<2x3xf32>
  return %row, %back : tensor<1x2xi32>, tensor<2x3xf32>
}

// -----

// CHECK-LABEL: func @calls_and_named_ops_become_generics
// CHECK: linalg.generic
// CHECK: math.exp %{{.*}} : f32
// CHECK: linalg.generic {{.*}} "reduction"]
// CHECK-NOT: func.func
func.func @calls_and_named_ops_become_generics(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %e = call @exp(%x) : (tensor<4x4xf32>) -> tensor<4x4xf32>
  %y = linalg.matmul ins(%e, %x : tensor<4x4xf32>, tensor<4x4xf32>) outs(%x : tensor<4x4xf32>) -> tensor<4x4xf32>
  return %y : tensor<4x4xf32>
}
func.func private @exp(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %e = math.exp %x : tensor<4x4xf32>
  return %e : tensor<4x4xf32>
}

// -----

// CHECK-LABEL: func @only_uniform_pads_stay
// CHECK: tensor.pad %arg0 low[1] high[0]
// CHECK: linalg.index 0
// CHECK: tensor.insert_slice %arg0 into %{{.*}}[2] [4] [1]
func.func @only_uniform_pads_stay(%x: tensor<4xindex>, %filler: index) -> (tensor<5xindex>, tensor<6xindex>) {
  %uniform = tensor.pad %x low[1] high[0] {
  ^bb0(%i: index):
    tensor.yield %filler : index
  } : tensor<4xindex> to tensor<5xindex>
  %counted = tensor.pad %x low[2] high[0] {
  ^bb0(%i: index):
    tensor.yield %i : index
  } : tensor<4xindex> to tensor<6xindex>
  return %uniform, %counted : tensor<5xindex>, tensor<6xindex>
}

// -----

func.func @first(%x: tensor<4xf32>) -> tensor<4xf32> {
  return %x : tensor<4xf32>
}
// expected-error @+1 {{a tensor program needs one public function, but this has 2}}
func.func @second(%x: tensor<4xf32>) -> tensor<4xf32> {
  return %x : tensor<4xf32>
}
