// RUN: tilenpu-opt %s --tt-keep-unit-moduli --canonicalize | FileCheck %s

// CHECK: %[[ONE:.*]] = tt.splat
// CHECK: arith.remsi %{{.*}}, %[[ONE]]
func.func @one_row(%i: tensor<16xi32>, %x: tensor<16x16xf32>) -> (tensor<16xi32>, tensor<16x16xf32>) {
  %one = arith.constant dense<1> : tensor<16xi32>
  %rows = arith.remsi %i, %one : tensor<16xi32>
  %sum = tt.dot %x, %x, %x : tensor<16x16xf32> * tensor<16x16xf32> -> tensor<16x16xf32>
  return %rows, %sum : tensor<16xi32>, tensor<16x16xf32>
}
