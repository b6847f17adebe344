// RUN: tilenpu-opt %s --tt-join-float-atomics | FileCheck %s

// CHECK-LABEL: @halves_for_each_sign(
// CHECK: %[[OLD:.*]] = tt.atomic_rmw max, acq_rel, gpu, %arg0, %arg1, %arg2 : (!tt.ptr<f32>, f32, i1)
// CHECK-NOT: tt.atomic_rmw
// CHECK: %[[BITS:.*]] = tt.bitcast %[[OLD]]
// CHECK: return %[[BITS]], %[[BITS]]
func.func @halves_for_each_sign(%p: !tt.ptr<f32>, %x: f32, %mask: i1) -> (i32, i32) {
  %zero = arith.constant 0 : i32
  %last = arith.constant 31 : i32
  %bits = tt.bitcast %x : f32 -> i32
  %q = tt.bitcast %p : !tt.ptr<f32> -> !tt.ptr<i32>
  %sign = arith.shrui %bits, %last : i32
  %clear = arith.cmpi eq, %sign, %zero : i32
  %set = arith.cmpi ne, %sign, %zero : i32
  %first = arith.andi %mask, %clear : i1
  %second = arith.andi %mask, %set : i1
  %a = tt.atomic_rmw max, acq_rel, gpu, %q, %bits, %first : (!tt.ptr<i32>, i32, i1) -> i32
  %b = tt.atomic_rmw umin, acq_rel, gpu, %q, %bits, %second : (!tt.ptr<i32>, i32, i1) -> i32
  return %a, %b : i32, i32
}

// CHECK-LABEL: @other_masks(
// CHECK: tt.atomic_rmw max, {{.*}} -> i32
// CHECK: tt.atomic_rmw umin,
func.func @other_masks(%p: !tt.ptr<f32>, %x: f32, %first: i1, %second: i1) {
  %bits = tt.bitcast %x : f32 -> i32
  %q = tt.bitcast %p : !tt.ptr<f32> -> !tt.ptr<i32>
  %a = tt.atomic_rmw max, acq_rel, gpu, %q, %bits, %first : (!tt.ptr<i32>, i32, i1) -> i32
  %b = tt.atomic_rmw umin, acq_rel, gpu, %q, %bits, %second : (!tt.ptr<i32>, i32, i1) -> i32
  return
}
