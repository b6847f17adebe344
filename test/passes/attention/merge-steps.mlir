// RUN: tilenpu-opt %s --tile-merge-steps | FileCheck %s
// RUN: tilenpu-opt %s --tile-merge-steps --verify-diagnostics -o /dev/null
// RUN: tilenpu-opt %s --tile-merge-steps='most=1' | FileCheck %s --check-prefix=APART
// RUN: tilenpu-opt %s --tile-merge-steps --tile-place-dots --tile-share-vector-work \
// RUN:   --tile-chunk-scores | FileCheck %s --check-prefix=CHUNKS
// RUN: tilenpu-opt %s --tile-merge-steps --tile-place-dots --convert-dots-to-hivm \
// RUN:   --tile-load-ahead | FileCheck %s --check-prefix=AHEAD

!scores = tensor<128x64xf32>
!column = tensor<128x1xf32>
!half = tensor<128x64xf16>
!square = tensor<64x64xf16>

// APART-NOT: tile.workspace

// The cube makes a group's scores, their maximum is reduced once, and the cube sums the products.
// CHECK-LABEL: @online
// CHECK:      scf.for %{{.*}} step %c6
// CHECK:        %[[S:.*]] = tile.workspace : memref<49152xf32>
// CHECK:        scf.for %{{.*}} to %[[COUNT:.*]] step
// CHECK:          tile.dot
// CHECK:          tile.store %{{.*}}, %[[S]]
// CHECK:        tile.load %[[S]]{{.*}} upper[%[[COUNT]], {{.*}} -> tensor<6x128x64xf32>
// CHECK:        scf.for
// CHECK:          arith.maximumf {{.*}} : tensor<128x64xf32>
// CHECK:        tile.reduce
// CHECK:        scf.for
// CHECK:          math.exp
// CHECK:        tile.store {{.*}} : tensor<6x128x64xf16>
// CHECK:        %[[SUM:.*]] = scf.for {{.*}} iter_args(%[[SO_FAR:.*]] = %cst
// CHECK:          tile.dot %{{.*}}, %{{.*}}, %[[SO_FAR]]
// CHECK:        arith.mulf
// CHECK:        arith.addf {{.*}}%[[SUM]]

// Both halves of a vector core's rows are loaded before the first is worked on.
// CHUNKS-LABEL: @online
// CHUNKS:       tile.load {{.*}} -> tensor<6x32x64xf32>
// CHUNKS-NOT:   scf.for
// CHUNKS:       tile.load {{.*}} -> tensor<6x32x64xf32>
// CHUNKS:       tile.store {{.*}} : tensor<6x32x64xf16>
// CHUNKS:       tile.store {{.*}} : tensor<6x32x64xf16>
// CHUNKS:       tensor.insert_slice {{.*}} into tensor<64x1xf32>

// AHEAD-LABEL: @online
// AHEAD:       %[[KEYS:.*]] = memref.alloc() : memref<24x4x16x16xf16
// AHEAD:       scf.for
// AHEAD:         memref.subview %[[KEYS]]
// AHEAD:         hivm.hir.nd2nz
// AHEAD:       } {tilenpu.apart}
// AHEAD-NEXT:  scf.for
// AHEAD-NOT:     hivm.hir.nd2nz
// AHEAD:         hivm.hir.mmadL1
func.func @online(%q: memref<?xf16>, %kv: memref<?xf16>, %out: memref<?xf32>, %n: index) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %c4096 = arith.constant 4096 : index
  %zeros = arith.constant dense<0.0> : !scores
  %lowest = arith.constant dense<0xFF800000> : !column
  %query = tile.load %q[%c0] strides[%c64, %c1] : memref<?xf16> -> !half
  // expected-remark @below {{up to 6 steps of this loop are taken at once}}
  %results:2 = scf.for %at = %c0 to %n step %c4096 iter_args(%old = %lowest, %sum = %zeros) -> (!column, !scores) {
    %keys = tile.load %kv[%at] strides[%c64, %c1] : memref<?xf16> -> !square
    %s = tile.dot %query, %keys, %zeros : !half, !square -> !scores
    %most = tile.reduce %s axis = 1 : !scores -> !column {
    ^bb0(%a: f32, %b: f32):
      %max = arith.maximumf %a, %b : f32
      tile.yield %max : f32
    }
    %new = arith.maximumf %old, %most : !column
    %peaks = tile.broadcast %new : !column -> !scores
    %shifted = arith.subf %s, %peaks : !scores
    %p = math.exp %shifted : !scores
    %short = arith.truncf %p : !scores to !half
    %growth = arith.subf %old, %new : !column
    %decay = math.exp %growth : !column
    %decays = tile.broadcast %decay : !column -> !scores
    %rescaled = arith.mulf %sum, %decays : !scores
    %total = tile.dot %short, %keys, %rescaled : !half, !square -> !scores
    scf.yield %new, %total : !column, !scores
  }
  tile.store %results#1, %out[%c0] strides[%c64, %c1] : !scores, memref<?xf32>
  return
}

// CHECK-LABEL: @never_rescaled
// CHECK-NOT: tile.workspace
func.func @never_rescaled(%q: memref<?xf16>, %kv: memref<?xf16>, %out: memref<?xf32>, %n: index) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %c4096 = arith.constant 4096 : index
  %zeros = arith.constant dense<0.0> : !scores
  %lowest = arith.constant dense<0xFF800000> : !column
  %query = tile.load %q[%c0] strides[%c64, %c1] : memref<?xf16> -> !half
  %results:2 = scf.for %at = %c0 to %n step %c4096 iter_args(%old = %lowest, %sum = %zeros) -> (!column, !scores) {
    %keys = tile.load %kv[%at] strides[%c64, %c1] : memref<?xf16> -> !square
    %s = tile.dot %query, %keys, %zeros : !half, !square -> !scores
    %most = tile.reduce %s axis = 1 : !scores -> !column {
    ^bb0(%a: f32, %b: f32):
      %max = arith.maximumf %a, %b : f32
      tile.yield %max : f32
    }
    %new = arith.maximumf %old, %most : !column
    %peaks = tile.broadcast %new : !column -> !scores
    %shifted = arith.subf %s, %peaks : !scores
    %p = math.exp %shifted : !scores
    %short = arith.truncf %p : !scores to !half
    // expected-remark @below {{are not merged: this is not in proportion to exp(-maximum)}}
    %total = tile.dot %short, %keys, %sum : !half, !square -> !scores
    scf.yield %new, %total : !column, !scores
  }
  tile.store %results#1, %out[%c0] strides[%c64, %c1] : !scores, memref<?xf32>
  return
}
