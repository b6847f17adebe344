// RUN: tilenpu-opt %s --tt-lower-descriptors --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @argument
// CHECK-SAME: (%{{.*}}: !tt.ptr<i32>, %{{.*}}: i64, %{{.*}}: i64, %{{.*}}: i1, %{{.*}}: i1, %{{.*}}: i32)
// CHECK: arith.cmpi sge
// CHECK: arith.cmpi slt
// CHECK: tt.load %{{.*}}, %{{.*}}, %{{.*}} : tensor<8x!tt.ptr<i32>>
// CHECK: tt.atomic_rmw umax, relaxed
tt.func public @argument(%d: !tt.tensordesc<8xui32>, %i: i32) {
  %x = tt.descriptor_load %d[%i] : !tt.tensordesc<8xui32> -> tensor<8xi32>
  tt.descriptor_reduce max, %d[%i], %x : !tt.tensordesc<8xui32>, tensor<8xi32>
  tt.return
}

// -----

// Only the position of a block pointer changes in the loop, and only checked axes are masked.
// CHECK-LABEL: @advancing
// CHECK: scf.for {{.*}} -> (i64)
// CHECK-NOT: arith.cmpi
// CHECK: tt.store %{{[^,]*}}, %{{[^,]*}} : tensor<8x!tt.ptr<f32>>
tt.func public @advancing(%p: !tt.ptr<f32>, %n: i32, %size: i64, %x: tensor<8xf32>) {
  %first = tt.make_tensor_ptr %p, [%size], [%size], [%n] : <tensor<8xf32>>
  scf.for %k = %n to %n step %n iter_args(%b = %first) -> (!tt.ptr<tensor<8xf32>>) : i32 {
    tt.store %b, %x : !tt.ptr<tensor<8xf32>>
    %next = tt.advance %b, [%n] : <tensor<8xf32>>
    scf.yield %next : !tt.ptr<tensor<8xf32>>
  }
  tt.return
}

// -----

tt.func public @increment(%d: !tt.tensordesc<8xui32>, %i: i32, %x: tensor<8xi32>) {
  // expected-error @+1 {{a descriptor cannot reduce with 'inc'}}
  tt.descriptor_reduce inc, %d[%i], %x : !tt.tensordesc<8xui32>, tensor<8xi32>
  tt.return
}
