// RUN: tilenpu-opt %s --split-input-file --verify-diagnostics --linalg-expand-helpers | FileCheck %s

func.func private @triton_sort(tensor<4x8xf32>, i64, i1) -> tensor<4x8xf32>

// A negative axis counts from the end.
// CHECK-LABEL: func.func @sorted
// CHECK: %[[SORTED:.*]] = tile.sort %arg0 axis = 1 {descending}
// CHECK-NEXT: return %[[SORTED]]
func.func @sorted(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %last = arith.constant -1 : i64
  %true = arith.constant true
  %y = call @triton_sort(%x, %last, %true) : (tensor<4x8xf32>, i64, i1) -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// -----

func.func private @mystery()

func.func @unknown() {
  // expected-error@+1 {{mystery}}
  call @mystery() : () -> ()
  return
}
