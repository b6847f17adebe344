// RUN: tilenpu-opt %s --split-input-file --convert-linalg-to-tile | FileCheck %s

!row = memref<1x64xf32, strided<[64, 1], offset: ?>>

// A loop over rows becomes one access, whose offsets vary along the first axis only.
// CHECK-LABEL: @row_gather
// CHECK-NOT: scf.for
// CHECK: tile.load %arg0{{.*}} indirect(%{{.*}} : tensor<16x1x1xi32>) : memref<?xf32> -> tensor<16x1x64xf32>
func.func @row_gather(%table: memref<?xf32>, %starts: memref<16xi32>, %out: memref<16x64xf32>, %gx: i32, %gy: i32, %gz: i32, %px: i32, %py: i32, %pz: i32)
    attributes {global_kernel = "local"} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c16 = arith.constant 16 : index
  %all = bufferization.to_tensor %starts restrict : memref<16xi32>
  %rows = memref.alloc() : memref<16x64xf32>
  scf.for %i = %c0 to %c16 step %c1 {
    %start = tensor.extract %all[%i] : tensor<16xi32>
    %at = arith.index_cast %start : i32 to index
    %from = memref.reinterpret_cast %table to offset: [%at], sizes: [1, 64], strides: [64, 1] : memref<?xf32> to !row
    %to = memref.subview %rows[%i, 0] [1, 64] [1, 1] : memref<16x64xf32> to !row
    memref.copy %from, %to : !row to !row
  } {ExtractedLoadOrStore}
  memref.copy %rows, %out : memref<16x64xf32> to memref<16x64xf32>
  return
}

// -----

// An address that is linear in the iteration needs no offsets. A loop without the mark stays.
// CHECK-LABEL: @backwards
// CHECK: %[[BACK:.*]] = arith.constant -1 : index
// CHECK: tile.load %arg0[%arg2] strides[%[[BACK]]] : memref<?xf32> -> tensor<16xf32>
// CHECK: scf.for
func.func @backwards(%x: memref<?xf32>, %out: memref<?xf32>, %last: index) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c16 = arith.constant 16 : index
  %empty = tensor.empty() : tensor<16xf32>
  %all = scf.for %i = %c0 to %c16 step %c1 iter_args(%some = %empty) -> tensor<16xf32> {
    %at = arith.subi %last, %i : index
    %value = memref.load %x[%at] : memref<?xf32>
    %more = tensor.insert %value into %some[%i] : tensor<16xf32>
    scf.yield %more : tensor<16xf32>
  } {ExtractedLoadOrStore}
  scf.for %i = %c0 to %c16 step %c1 {
    %value = tensor.extract %all[%i] : tensor<16xf32>
    memref.store %value, %out[%i] : memref<?xf32>
  }
  return
}

// -----

// A neutral initial value costs nothing, and a strided slice of pairs is a split.
// CHECK-LABEL: @reduce_odd
// CHECK: %[[HALVES:.*]]:2 = tile.split
// CHECK: tile.reduce %[[HALVES]]#1 axis = 0
// CHECK: tile.yield
// CHECK-NOT: arith.maximumf
// CHECK: tile.print
func.func @reduce_odd(%x: memref<64x2xf32>, %gx: i32, %gy: i32, %gz: i32, %px: i32, %py: i32, %pz: i32)
    attributes {global_kernel = "local"} {
  %pairs = bufferization.to_tensor %x restrict : memref<64x2xf32>
  %odd = tensor.extract_slice %pairs[0, 1] [64, 1] [1, 2] : tensor<64x2xf32> to tensor<64xf32>
  %least = arith.constant 0xFF800000 : f32
  %empty = bufferization.alloc_tensor() : tensor<f32>
  %initial = linalg.fill ins(%least : f32) outs(%empty : tensor<f32>) -> tensor<f32>
  %max = linalg.reduce {arith.maximumf} ins(%odd : tensor<64xf32>) outs(%initial : tensor<f32>) dimensions = [0]
  %scalar = tensor.extract %max[] : tensor<f32>
  hfusion.print "max: " {hex = false} %scalar : f32
  return
}

// -----

func.func private @triton_indirect_load(memref<?xf32>, tensor<8xi32>, tensor<8xi1>, tensor<8xf32>) -> tensor<8xf32>
func.func private @triton_indirect_store(memref<?xf32>, tensor<8xi32>, tensor<8xf32>)
func.func private @triton_sort(tensor<8xf32>, i64, i1) -> tensor<8xf32>
func.func private @triton_print_0(tensor<8xf32>) attributes {hex = true, prefix = "x: "}
func.func private @triton_assert_1(i1) attributes {msg = "too few"}

// CHECK-NOT: private
// CHECK-LABEL: @helpers
// CHECK: tile.load %arg0{{.*}} indirect({{.*}}) mask(
// CHECK: %[[SORTED:.*]] = tile.sort %{{.*}} axis = 0 {descending}
// CHECK: tile.store %[[SORTED]], %arg0{{.*}} indirect(
// CHECK: tile.print "x: "(%[[SORTED]] : tensor<8xf32>) {hex}
// CHECK: tile.assert %arg1, "too few"
// CHECK: tile.barrier
func.func @helpers(%x: memref<?xf32>, %ok: i1, %gx: i32, %gy: i32, %gz: i32, %px: i32, %py: i32, %pz: i32)
    attributes {global_kernel = "local"} {
  %at = tensor.splat %px : tensor<8xi32>
  %mask = tensor.splat %ok : tensor<8xi1>
  %other = arith.constant dense<1.0> : tensor<8xf32>
  %last = arith.constant -1 : i64
  %true = arith.constant true
  %values = call @triton_indirect_load(%x, %at, %mask, %other)
      : (memref<?xf32>, tensor<8xi32>, tensor<8xi1>, tensor<8xf32>) -> tensor<8xf32>
  %sorted = call @triton_sort(%values, %last, %true) : (tensor<8xf32>, i64, i1) -> tensor<8xf32>
  call @triton_indirect_store(%x, %at, %sorted) : (memref<?xf32>, tensor<8xi32>, tensor<8xf32>) -> ()
  call @triton_print_0(%sorted) : (tensor<8xf32>) -> ()
  call @triton_assert_1(%ok) : (i1) -> ()
  gpu.barrier
  return
}
