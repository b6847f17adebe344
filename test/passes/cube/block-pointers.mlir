// RUN: tilenpu-opt %s --convert-triton-to-tile --tile-drop-lower-bounds --tile-place-dots --tile-deepen-loops | FileCheck %s

!block = !tt.ptr<tensor<32x32xf16>>
!sum = tensor<32x32xf32>

// Blocks that advance along k are the cube's alone, and their loop deepens.
// CHECK: attributes {tile.cube, tile.kernel}
// CHECK-NOT: lower[
// CHECK: tile.iterations_at_once = 16
// CHECK-NOT: lower[
tt.func public @advances(%x: !tt.ptr<f16>, %y: !tt.ptr<f32>, %size: i64, %steps: i32) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c32 = arith.constant 32 : i32
  %one = arith.constant 1 : i64
  %zero = arith.constant dense<0.0> : !sum
  %pid = tt.get_program_id x : i32
  %at = arith.muli %pid, %c32 : i32
  %a0 = tt.make_tensor_ptr %x, [%size, %size], [%size, %one], [%at, %c0] {order = array<i32: 1, 0>} : !block
  %b0 = tt.make_tensor_ptr %x, [%size, %size], [%size, %one], [%c0, %at] {order = array<i32: 1, 0>} : !block
  %r:3 = scf.for %i = %c0 to %steps step %c1 iter_args(%a = %a0, %b = %b0, %sum = %zero) -> (!block, !block, !sum) : i32 {
    %left = tt.load %a {boundaryCheck = array<i32: 0, 1>} : !block
    %right = tt.load %b {boundaryCheck = array<i32: 0, 1>} : !block
    %next = tt.dot %left, %right, %sum : tensor<32x32xf16> * tensor<32x32xf16> -> !sum
    %a1 = tt.advance %a, [%c0, %c32] : !block
    %b1 = tt.advance %b, [%c32, %c0] : !block
    scf.yield %a1, %b1, %next : !block, !block, !sum
  }
  %out = tt.make_tensor_ptr %y, [%size, %size], [%size, %one], [%at, %at] {order = array<i32: 1, 0>} : !tt.ptr<!sum>
  tt.store %out, %r#2 {boundaryCheck = array<i32: 0, 1>} : !tt.ptr<!sum>
  tt.return
}
