// RUN: tilenpu-opt %s --split-input-file --verify-diagnostics | FileCheck %s

// CHECK: linalg.elementwise kind=#linalg.elementwise_kind<mul> ins(
!row = tensor<4xf32>
func.func @ranks_behind_an_alias(%x: !row) {
  %0 = linalg.elemwise_binary {fun = #linalg.binary_fn<mul>} ins(%x, %x : !row, tensor<4xf32>) outs(%x : !row) -> !row
  return
}

// -----

// MLIR's parser crashes on each of the others.
func.func @float_function_of_integers(%x: tensor<4xi32>) {
  // expected-error @+1 {{'linalg.elemwise_unary' op cannot compute 'log' of i32}}
  %0 = linalg.elemwise_unary {fun = #linalg.unary_fn<log>} ins(%x : tensor<4xi32>) outs(%x : tensor<4xi32>) -> tensor<4xi32>
  return
}

// -----

func.func @mixed(%x: tensor<4xi32>, %y: tensor<4xf16>) {
  // expected-error @+1 {{'linalg.elementwise' op cannot compute 'add' of i32 and f16}}
  %0 = linalg.elementwise kind=#linalg.elementwise_kind<add> ins(%x, %y : tensor<4xi32>, tensor<4xf16>) outs(%x : tensor<4xi32>) -> tensor<4xi32>
  return
}

// -----

func.func @of_vectors(%x: vector<4xf32>) {
  // expected-error @below {{expected tensors, memrefs or scalars, not vector<4xf32>}}
  linalg.elemwise_unary ins(%x : vector<4xf32>) outs(%x : vector<4xf32>)
  return
}
