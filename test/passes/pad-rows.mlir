// RUN: tilenpu-opt %s --tile-pad-rows --canonicalize | FileCheck %s
// RUN: tilenpu-opt %s --tile-pad-rows --convert-tile-to-hivm | FileCheck %s --check-prefix=HIVM

!base = memref<?xf32>

// CHECK-LABEL: @row_sums(
// CHECK: %[[ROWS:.*]] = tile.load {{.*}} upper[%c16, %c3] other({{.*}} -> tensor<16x8xf32>
// CHECK: %[[TRUE:.*]] = tensor.extract_slice %[[ROWS]][0, 0] [16, 3]
// CHECK: tile.reduce %[[TRUE]]
// HIVM-LABEL: @row_sums(
// HIVM-NOT: scf.for
// HIVM: hivm.hir.vreduce <sum> ins(%{{.*}} : tensor<16x3xf32>)
func.func @row_sums(%x: !base, %n: index) -> tensor<16x1xf32> attributes {tile.kernel} {
  %one = arith.constant 1 : index
  %t = tile.load %x[%n] strides[%n, %one] : !base -> tensor<16x3xf32>
  %sums = tile.reduce %t axis = 1 : tensor<16x3xf32> -> tensor<16x1xf32> {
  ^bb0(%a: f32, %b: f32):
    %c = arith.addf %a, %b : f32
    tile.yield %c : f32
  }
  return %sums : tensor<16x1xf32>
}

// CHECK-LABEL: @one_long_row_in_memory(
// CHECK: tile.load {{.*}} -> tensor<16x3xf32>
func.func @one_long_row_in_memory(%x: !base, %n: index) attributes {tile.kernel} {
  %one = arith.constant 1 : index
  %three = arith.constant 3 : index
  %t = tile.load %x[%n] strides[%three, %one] : !base -> tensor<16x3xf32>
  %y = math.exp %t : tensor<16x3xf32>
  tile.store %y, %x[%n] strides[%three, %one] : tensor<16x3xf32>, !base
  return
}

// CHECK-LABEL: @sorted(
// CHECK: tile.load {{.*}} -> tensor<16x3xf32>
func.func @sorted(%x: !base, %n: index) attributes {tile.kernel} {
  %one = arith.constant 1 : index
  %t = tile.load %x[%n] strides[%n, %one] : !base -> tensor<16x3xf32>
  %y = tile.sort %t axis = 1 : tensor<16x3xf32>
  tile.store %y, %x[%n] strides[%n, %one] : tensor<16x3xf32>, !base
  return
}
