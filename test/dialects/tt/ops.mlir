// RUN: tilenpu-opt %s | FileCheck %s
// RUN: tilenpu-opt %s --mlir-print-op-generic | tilenpu-opt | FileCheck %s

// CHECK-LABEL: func.func public @memory
tt.func public @memory(%p: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %ps: tensor<4x!tt.ptr<i32>>,
                       %i: tensor<4xi32>, %m: tensor<4xi1>, %x: f32, %a: i64) attributes {noinline = false} {
  // CHECK: tt.addptr %{{.*}}, %{{.*}} : tensor<4x!tt.ptr<i32>>, tensor<4xi32>
  %q = tt.addptr %ps, %i : tensor<4x!tt.ptr<i32>>, tensor<4xi32>
  // CHECK: tt.load %{{.*}}, %{{.*}}, %{{.*}} cacheModifier = ca evictionPolicy = evict_last {isVolatile = true}
  %0 = tt.load %q, %m, %i cacheModifier = ca evictionPolicy = evict_last {isVolatile = true} : tensor<4x!tt.ptr<i32>>
  // CHECK: tt.store {{.*}} {cachePolicy = #tt.cache_policy<cache_modifier = wb, eviction_policy = evict_normal>} : !tt.ptr<f32>
  tt.store %p, %x {cachePolicy = #tt.cache_policy<cache_modifier = wb, eviction_policy = evict_normal>} : !tt.ptr<f32>
  // CHECK: tt.atomic_rmw fadd, acq_rel, gpu, %{{.*}}, %{{.*}} : (!tt.ptr<f32>, f32) -> f32
  %1 = tt.atomic_rmw fadd, acq_rel, gpu, %p, %x : (!tt.ptr<f32>, f32) -> f32
  // CHECK: tt.atomic_cas relaxed, cta,
  %2 = tt.atomic_cas relaxed, cta, %p, %x, %x : (!tt.ptr<f32>, f32, f32) -> f32
  // CHECK: tt.atomic_load acquire, sys,
  %3 = tt.atomic_load acquire, sys, %q, %m : (tensor<4x!tt.ptr<i32>>, tensor<4xi1>) -> tensor<4xi32>
  // CHECK: tt.atomic_store release, gpu,
  tt.atomic_store release, gpu, %q, %i, %m : tensor<4x!tt.ptr<i32>>
  // CHECK: tt.atomic_poll acquire, gpu, %{{.*}}, %{{.*}} timeout %{{.*}} -> tensor<4xi1>
  %4 = tt.atomic_poll acquire, gpu, %q, %i timeout %a : tensor<4x!tt.ptr<i32>>, tensor<4xi32> -> tensor<4xi1>
  // CHECK: tt.ptr_to_int %{{.*}} : !tt.ptr<f32> -> i64
  %5 = tt.ptr_to_int %p : !tt.ptr<f32> -> i64
  // CHECK: tt.int_to_ptr %{{.*}} : i64 -> !tt.ptr<i8>
  %6 = tt.int_to_ptr %a : i64 -> !tt.ptr<i8>
  // CHECK: ttg.barrier all
  ttg.barrier all
  tt.return
}

// CHECK-LABEL: @descriptors
// CHECK-SAME: !tt.tensordesc<1x8xui32>
tt.func @descriptors(%old: !tt.tensordesc<tensor<1x8xui32>>, %p: !tt.ptr<f32>, %n: i32, %s: i64, %rows: tensor<4xi32>) {
  // CHECK: tt.make_tensor_descriptor %{{.*}}, [%{{.*}}, %{{.*}}], [%{{.*}}, %{{.*}}] : !tt.ptr<f32>, !tt.tensordesc<1x8xf32>
  %d = tt.make_tensor_descriptor %p, [%n, %n], [%s, %s] : <f32>, <1x8xf32>
  // CHECK: tt.descriptor_load %{{.*}}[%{{.*}}, %{{.*}}] : !tt.tensordesc<1x8xf32> -> tensor<1x8xf32>
  %x = tt.descriptor_load %d[%n, %n] : !tt.tensordesc<1x8xf32> -> tensor<1x8xf32>
  // CHECK: tt.descriptor_store
  tt.descriptor_store %d[%n, %n], %x : !tt.tensordesc<1x8xf32>, tensor<1x8xf32>
  // CHECK: tt.descriptor_reduce max,
  tt.descriptor_reduce max, %d[%n, %n], %x : !tt.tensordesc<1x8xf32>, tensor<1x8xf32>
  // CHECK: tt.descriptor_gather
  %y = tt.descriptor_gather %d[%rows, %n] : (!tt.tensordesc<1x8xf32>, tensor<4xi32>, i32) -> tensor<4x8xf32>
  // CHECK: tt.descriptor_scatter
  tt.descriptor_scatter %d[%rows, %n], %y : !tt.tensordesc<1x8xf32>, tensor<4xi32>, i32, tensor<4x8xf32>
  // CHECK: tt.make_tensor_ptr {{.*}} : !tt.ptr<tensor<8xf32>>
  %b = tt.make_tensor_ptr %p, [%s], [%s], [%n] {order = array<i32: 0>} : <tensor<8xf32>>
  // CHECK: tt.advance %{{.*}}, [%{{.*}}] : !tt.ptr<tensor<8xf32>>
  %c = tt.advance %b, [%n] : <tensor<8xf32>>
  tt.return
}

// CHECK-LABEL: @shapes
tt.func @shapes(%x: f32) {
  // CHECK: tt.make_range {end = 6 : i32, start = 2 : i32} : tensor<4xi32>
  %i = tt.make_range {end = 6 : i32, start = 2 : i32} : tensor<4xi32>
  // CHECK: tt.splat %{{.*}} : f32 -> tensor<4xf32>
  %0 = tt.splat %x : f32 -> tensor<4xf32>
  // CHECK: tt.expand_dims %{{.*}} {axis = 1 : i32}
  %1 = tt.expand_dims %0 {axis = 1 : i32} : tensor<4xf32> -> tensor<4x1xf32>
  // CHECK: tt.broadcast
  %2 = tt.broadcast %1 : tensor<4x1xf32> -> tensor<4x2xf32>
  // CHECK: tt.trans %{{.*}} {order = array<i32: 1, 0>}
  %3 = tt.trans %2 {order = array<i32: 1, 0>} : tensor<4x2xf32> -> tensor<2x4xf32>
  // CHECK: tt.reshape %{{.*}} allow_reorder : tensor<2x4xf32> -> tensor<8xf32>
  %4 = tt.reshape %3 allow_reorder : tensor<2x4xf32> -> tensor<8xf32>
  // CHECK: tt.split %{{.*}} : tensor<4x2xf32> -> tensor<4xf32>
  %a, %b = tt.split %2 : tensor<4x2xf32> -> tensor<4xf32>
  // CHECK: tt.join
  %5 = tt.join %a, %b : tensor<4xf32> -> tensor<4x2xf32>
  // CHECK: tt.cat
  %6 = tt.cat %a, %b : tensor<4xf32> -> tensor<8xf32>
  // CHECK: tt.gather %{{.*}}[%{{.*}}] {axis = 0 : i32}
  %7 = tt.gather %6[%i] {axis = 0 : i32} : (tensor<8xf32>, tensor<4xi32>) -> tensor<4xf32>
  tt.return
}

// CHECK-LABEL: @computation
tt.func @computation(%x: tensor<2x2xf32>, %i: tensor<4xi32>, %q: tensor<2x16xi8>, %s: tensor<2x1xi8>, %h: tensor<32x2xbf16>) {
  // CHECK: tt.dot {{.*}}, inputPrecision = tf32 : tensor<2x2xf32> * tensor<2x2xf32> -> tensor<2x2xf32>
  %0 = tt.dot %x, %x, %x, inputPrecision = tf32 : tensor<2x2xf32> * tensor<2x2xf32> -> tensor<2x2xf32>
  // CHECK: tt.dot_scaled %{{.*}} scale %{{.*}} lhs = e2m1 rhs = bf16 {{.*}} : tensor<2x16xi8>, tensor<2x1xi8> * tensor<32x2xbf16>
  %1 = tt.dot_scaled %q scale %s, %h, %x lhs = e2m1 rhs = bf16 {fastMath = false} : tensor<2x16xi8>, tensor<2x1xi8> * tensor<32x2xbf16> -> tensor<2x2xf32>
  // CHECK: tt.fp_to_fp %{{.*}}, rounding = rtz
  %2 = tt.fp_to_fp %x, rounding = rtz : tensor<2x2xf32> -> tensor<2x2xf8E5M2>
  // CHECK: tt.clampf {{.*}}, propagateNan = all
  %3 = tt.clampf %x, %x, %x, propagateNan = all : tensor<2x2xf32>
  // CHECK: tt.mulhiui
  %4 = tt.mulhiui %i, %i : tensor<4xi32>
  // CHECK: tt.histogram
  %5 = tt.histogram %i : tensor<4xi32> -> tensor<2xi32>
  // CHECK: "tt.reduce"
  // CHECK: tt.reduce.return %{{.*}} : i32
  %6 = "tt.reduce"(%i) <{axis = 0 : i32}> ({
  ^bb0(%a: i32, %b: i32):
    tt.reduce.return %a : i32
  }) : (tensor<4xi32>) -> i32
  // CHECK: tt.get_program_id z : i32
  %7 = tt.get_program_id z : i32
  // CHECK: tt.print " x: " {{.*}} : i32, tensor<4xi32>
  tt.print " x: " {hex = false, isSigned = array<i32: 1, 0>} : %7, %i : i32, tensor<4xi32>
  tt.return
}
