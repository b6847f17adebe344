// RUN: tilenpu-opt %s --tile-drop-unread-padding --convert-tile-to-hivm | FileCheck %s

!t = tensor<64xf32>
!base = memref<?xf32>

// CHECK-LABEL: func.func @stored_within_the_same_bounds(
// CHECK-NOT: vbrc ins(%{{[^ ]*}} : f32)
// CHECK: return
func.func @stored_within_the_same_bounds(%x: !base, %n: index, %other: f32)
    attributes {tile.kernel} {
  %t = tile.load %x[%n] strides[%n] upper[%n] other(%other : f32) : !base -> !t
  %y = math.exp %t : !t
  tile.store %y, %x[%n] strides[%n] upper[%n] : !t, !base
  return
}

// CHECK-LABEL: func.func @stored_within_other_bounds(
// CHECK: hivm.hir.vbrc ins(%{{[^ ]*}} : f32)
func.func @stored_within_other_bounds(%x: !base, %n: index, %m: index, %other: f32)
    attributes {tile.kernel} {
  %t = tile.load %x[%n] strides[%n] upper[%n] other(%other : f32) : !base -> !t
  %y = math.exp %t : !t
  tile.store %y, %x[%n] strides[%n] upper[%m] : !t, !base
  return
}
