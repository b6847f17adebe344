// RUN: tilenpu-opt %s --tile-hoist-invariants --split-input-file | FileCheck %s
// RUN: tilenpu-opt %s --tile-hoist-invariants=arguments-alias=true --split-input-file | FileCheck %s --check-prefix=ALIAS

// CHECK-LABEL: @weights
// CHECK: %[[RUNS:.*]] = arith.cmpi slt
// CHECK: scf.if %[[RUNS]]
// CHECK-NEXT: tile.load %arg0
// CHECK-NEXT: arith.extf
// CHECK-NEXT: scf.for
// CHECK-NEXT: tile.load %arg1
// CHECK-NEXT: tile.broadcast
// ALIAS-LABEL: @weights
// ALIAS: scf.for
// ALIAS-NEXT: tile.load %arg0
func.func @weights(%w: memref<?xf16>, %x: memref<?xf32>, %n: index) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  scf.for %i = %c0 to %n step %c1 {
    %halves = tile.load %w[%c0] strides[%c64, %c1] : memref<?xf16> -> tensor<1x64xf16>
    %row = arith.extf %halves : tensor<1x64xf16> to tensor<1x64xf32>
    // This is the same load in each iteration too, but of what the loop writes.
    %v = tile.load %x[%c0] strides[%c64, %c1] : memref<?xf32> -> tensor<8x64xf32>
    %rows = tile.broadcast %row : tensor<1x64xf32> -> tensor<8x64xf32>
    %product = arith.mulf %v, %rows : tensor<8x64xf32>
    tile.store %product, %x[%c0] strides[%c64, %c1] : tensor<8x64xf32>, memref<?xf32>
  }
  return
}

// -----

// CHECK-LABEL: @too_large_to_keep
// CHECK: scf.for
// CHECK-NEXT: tile.load
func.func @too_large_to_keep(%w: memref<?xf32>, %x: memref<?xf32>, %n: index) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    %v = tile.load %w[%c0] strides[%c1] : memref<?xf32> -> tensor<16384xf32>
    tile.store %v, %x[%i] strides[%c1] : tensor<16384xf32>, memref<?xf32>
  }
  return
}

// -----

// CHECK-LABEL: @behind_an_assertion
// CHECK: tile.assert
// CHECK-NEXT: memref.load
func.func @behind_an_assertion(%w: memref<?xf32>, %x: memref<?xf32>, %n: index, %ok: i1) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    tile.assert %ok, "no such row" : i1
    %v = memref.load %w[%n] : memref<?xf32>
    memref.store %v, %x[%i] : memref<?xf32>
  }
  return
}
