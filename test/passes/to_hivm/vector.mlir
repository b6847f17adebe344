// RUN: tilenpu-opt %s --convert-tile-to-hivm --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func.func @uniform_operands_are_scalars(
// CHECK: %[[FLAT:.*]] = tensor.collapse_shape %arg0
// CHECK: %[[PRODUCT:.*]] = hivm.hir.vmul ins(%[[FLAT]], %arg1 : tensor<12xf32>, f32)
// CHECK-NOT: tensor.expand_shape
// CHECK: hivm.hir.vexp ins(%[[PRODUCT]]
func.func @uniform_operands_are_scalars(%x: tensor<4x3xf32>, %s: f32) attributes {tile.kernel} {
  %all = tensor.splat %s : tensor<4x3xf32>
  %y = arith.mulf %all, %x : tensor<4x3xf32>
  %z = math.exp %y : tensor<4x3xf32>
  tile.print "" (%z : tensor<4x3xf32>)
  return
}

// -----

// CHECK-LABEL: func.func @broadcast_is_absorbed(
// CHECK: %[[MAX:.*]] = hivm.hir.vreduce <max> ins(%arg0 {{.*}} reduce_dims = [1]
// CHECK-NOT: hivm.hir.vbrc
// CHECK: hivm.hir.vsub ins(%arg0, %[[MAX]] {{.*}} broadcast = [1]
func.func @broadcast_is_absorbed(%x: tensor<4x16xf32>) attributes {tile.kernel} {
  %max = tile.reduce %x axis = 1 : tensor<4x16xf32> -> tensor<4x1xf32> {
  ^bb0(%a: f32, %b: f32):
    %m = arith.maximumf %a, %b : f32
    tile.yield %m : f32
  }
  %wide = tile.broadcast %max : tensor<4x1xf32> -> tensor<4x16xf32>
  %y = arith.subf %x, %wide : tensor<4x16xf32>
  tile.print "" (%y : tensor<4x16xf32>)
  return
}

// -----

// CHECK-LABEL: func.func @axes_that_stay_together_merge(
// CHECK: hivm.hir.vtranspose ins(%{{.*}} : tensor<8x16xf32>) {{.*}} permutation = [1, 0]
func.func @axes_that_stay_together_merge(%x: tensor<2x4x16xf32>) attributes {tile.kernel} {
  %y = tile.transpose %x [2, 0, 1] : tensor<2x4x16xf32> -> tensor<16x2x4xf32>
  tile.print "" (%y : tensor<16x2x4xf32>)
  return
}

// -----

// CHECK-LABEL: func.func @scalar_loops_fuse(
// CHECK: scf.for
// CHECK: %[[QUOTIENT:.*]] = arith.divsi %{{.*}} : i32
// CHECK: arith.remsi %[[QUOTIENT]]
// CHECK-NOT: scf.for
func.func @scalar_loops_fuse(%x: tensor<8xi32>, %y: tensor<8xi32>) attributes {tile.kernel} {
  // expected-remark @below {{this runs as a scalar loop: the vector unit has no 'arith.divsi' for i32}}
  %quotient = arith.divsi %x, %y : tensor<8xi32>
  // expected-remark @below {{the vector unit has no 'arith.remsi' for i32}}
  %rest = arith.remsi %quotient, %y : tensor<8xi32>
  tile.print "" (%rest : tensor<8xi32>)
  return
}

// -----

// CHECK-LABEL: func.func @scans(
// CHECK: hivm.hir.vcumsum ins(%arg0 {{.*}} cum_dims = [0]
// CHECK: scf.for {{.*}} iter_args
func.func @scans(%x: tensor<4x8xf32>) attributes {tile.kernel} {
  %down = tile.scan %x axis = 0 : tensor<4x8xf32> -> tensor<4x8xf32> {
  ^bb0(%a: f32, %b: f32):
    %sum = arith.addf %a, %b : f32
    tile.yield %sum : f32
  }
  // expected-remark @below {{the vector unit cannot scan along the last axis}}
  %across = tile.scan %down axis = 1 : tensor<4x8xf32> -> tensor<4x8xf32> {
  ^bb0(%a: f32, %b: f32):
    %sum = arith.addf %a, %b : f32
    tile.yield %sum : f32
  }
  tile.print "" (%across : tensor<4x8xf32>)
  return
}

// -----

func.func @reasons(%x: tensor<8x8xi64>, %i: tensor<8xi32>, %b: tensor<32xi8>, %f: tensor<8x8xf32>)
    attributes {tile.kernel} {
  // expected-remark @below {{the vector unit swaps two of up to three axes, of up to 32-bit elements}}
  %0 = tile.transpose %x [1, 0] : tensor<8x8xi64> -> tensor<8x8xi64>
  // expected-remark @below {{the vector unit does this only along the last axis}}
  %1 = tile.flip %f axis = 0 : tensor<8x8xf32>
  // expected-remark @below {{the vector unit sorts only f16 and f32}}
  %2 = tile.sort %i axis = 0 : tensor<8xi32>
  // expected-remark @below {{the vector unit has no histogram}}
  %3 = tile.histogram %i : tensor<8xi32> -> tensor<4xi32>
  // expected-remark @below {{the vector unit gathers 16- and 32-bit elements, by i32 indices}}
  %4 = tile.gather %b[%i] axis = 0 : tensor<32xi8>, tensor<8xi32> -> tensor<8xi8>
  // expected-remark @below {{the vector unit interleaves up to 1024 16- or 32-bit elements}}
  %5 = tile.join %b, %b : tensor<32xi8>
  // expected-remark @below {{the vector unit separates only 16- and 32-bit elements}}
  %6, %7 = tile.split %5 : tensor<32x2xi8>
  // expected-remark @below {{the slice is not a run of whole 32-byte blocks}}
  %8 = tensor.extract_slice %i[1] [4] [1] : tensor<8xi32> to tensor<4xi32>
  // expected-remark @below {{the cube cannot multiply i64}}
  %9 = tile.dot %x, %x, %x : tensor<8x8xi64>, tensor<8x8xi64> -> tensor<8x8xi64>
  // expected-remark @below {{the vector unit has no such reduction of i32}}
  %10 = tile.reduce %i axis = 0 : tensor<8xi32> -> tensor<1xi32> {
  ^bb0(%p: i32, %q: i32):
    tile.yield %q : i32
  }
  tile.print "" (%0, %1, %2, %3, %4, %6, %8, %9, %10 : tensor<8x8xi64>, tensor<8x8xf32>, tensor<8xi32>,
      tensor<4xi32>, tensor<8xi8>, tensor<32xi8>, tensor<4xi32>, tensor<8x8xi64>, tensor<1xi32>)
  return
}

// -----

// CHECK-LABEL: func.func @long_rows_are_folded_first(
// CHECK: %[[EVEN:.*]] = tensor.extract_slice %{{.*}}[0, 0] [32, 64]
// CHECK: %[[ODD:.*]] = tensor.extract_slice %{{.*}}[0, 64] [32, 64]
// CHECK: hivm.hir.vadd ins(%[[EVEN]], %[[ODD]]
// CHECK: hivm.hir.vreduce <sum> ins(%{{.*}} : tensor<16x128xf32>)
func.func @long_rows_are_folded_first(%x: tensor<16x256xf32>) attributes {tile.kernel} {
  %y = tile.reduce %x axis = 1 : tensor<16x256xf32> -> tensor<16x1xf32> {
  ^bb0(%a: f32, %b: f32):
    %sum = arith.addf %a, %b : f32
    tile.yield %sum : f32
  }
  tile.print "" (%y : tensor<16x1xf32>)
  return
}

// -----

// CHECK-LABEL: func.func @both_operands_are_repeated(
// CHECK-NOT: hivm.hir.vbrc
// CHECK: hivm.hir.vmul ins(%arg0, %arg1 {{.*}} broadcast = [1, 2]
func.func @both_operands_are_repeated(%x: tensor<2x4x1xf32>, %y: tensor<2x1x8xf32>) attributes {tile.kernel} {
  %a = tile.broadcast %x : tensor<2x4x1xf32> -> tensor<2x4x8xf32>
  %b = tile.broadcast %y : tensor<2x1x8xf32> -> tensor<2x4x8xf32>
  %z = arith.mulf %a, %b : tensor<2x4x8xf32>
  tile.print "" (%z : tensor<2x4x8xf32>)
  return
}
