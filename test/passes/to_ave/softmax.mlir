// RUN: tilenpu-compile %s --target=Ascend950 --emit=hivm -o %t.mlir
// RUN: FileCheck %s --check-prefix=HIVM < %t.mlir
// RUN: tilenpu-run %t.mlir --check --print 1 3xf32=0,0.693147,1.609438 3xf32 | FileCheck %s

// The whole of a softmax is one vector function.
// HIVM: func.func @softmax_vf_0(
// HIVM: ave.hir.reduction <max>
// HIVM: ave.hir.vexpdif
// HIVM: ave.hir.reduction <add>
// HIVM: ave.hir.vdiv
// HIVM: hivm.hir.load
// HIVM: call @softmax_vf_0(
// HIVM-NOT: call
// HIVM: hivm.hir.store

// CHECK: 0.125{{.*}}0.25{{.*}}0.625

!t = tensor<3xf32>
func.func @softmax(%in: memref<?xf32>, %out: memref<?xf32>) attributes {tile.kernel} {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %x = tile.load %in[%zero] strides[%one] : memref<?xf32> -> !t
  %maximum = tile.reduce %x axis = 0 : !t -> tensor<1xf32> {
  ^bb0(%a: f32, %b: f32):
    %most = arith.maximumf %a, %b : f32
    tile.yield %most : f32
  }
  %maxima = tile.broadcast %maximum : tensor<1xf32> -> !t
  %shifted = arith.subf %x, %maxima : !t
  %exp = math.exp %shifted : !t
  %total = tile.reduce %exp axis = 0 : !t -> tensor<1xf32> {
  ^bb0(%a: f32, %b: f32):
    %sum = arith.addf %a, %b : f32
    tile.yield %sum : f32
  }
  %totals = tile.broadcast %total : tensor<1xf32> -> !t
  %y = arith.divf %exp, %totals : !t
  tile.store %y, %out[%zero] strides[%one] : !t, memref<?xf32>
  return
}
