// RUN: tilenpu-opt %s --split-input-file --linalg-lower-buffers --canonicalize | FileCheck %s

// The lock and the workspace go, and the last six arguments become ops.
// CHECK-LABEL: @abi(%arg0: memref<?xi32> {tile.name = "arg0"}) attributes {tile.kernel}
// CHECK-DAG: %[[SIZE:.*]] = tile.num_programs 2
// CHECK-DAG: %[[ID:.*]] = tile.program_id 1
// CHECK: arith.addi %[[SIZE]], %[[ID]]
func.func @abi(%lock: memref<?xi8>, %space: memref<?xi8>, %out: memref<?xi32>, %gx: i32, %gy: i32, %gz: i32, %px: i32, %py: i32, %pz: i32)
    attributes {SyncBlockLockArgIdx = 0, WorkspaceArgIdx = 1, global_kernel = "local"} {
  %c0 = arith.constant 0 : index
  %sum = arith.addi %gz, %py : i32
  memref.store %sum, %out[%c0] : memref<?xi32>
  return
}

// -----

!row = memref<64xf32, strided<[2]>>
!head = memref<?xf32, strided<[2]>>

// CHECK-LABEL: @masked_copy
// CHECK-NOT: scf.if
// CHECK: %[[TILE:.*]] = tile.load %arg0[%c0] strides[%c2] upper[%[[N:[a-z0-9]*]]] other(%arg2 : f32) : memref<?xf32> -> tensor<64xf32>
// CHECK-NEXT: tile.store %[[TILE]], %arg0[%c0] strides[%c2] upper[%[[N]]]
func.func @masked_copy(%x: memref<?xf32>, %n: index, %pad: f32, %is_ragged: i1, %gx: i32, %gy: i32, %gz: i32, %px: i32, %py: i32, %pz: i32)
    attributes {global_kernel = "local"} {
  %row = memref.reinterpret_cast %x to offset: [0], sizes: [64], strides: [2] : memref<?xf32> to !row
  %buffer = memref.alloc() : memref<64xf32>
  scf.if %is_ragged {
    linalg.fill ins(%pad : f32) outs(%buffer : memref<64xf32>)
  }
  %from = memref.subview %row[0] [%n] [1] : !row to !head
  %to = memref.subview %buffer[0] [%n] [1] : memref<64xf32> to memref<?xf32, strided<[1]>>
  memref.copy %from, %to : !head to memref<?xf32, strided<[1]>>
  %tile = bufferization.to_tensor %buffer restrict writable : memref<64xf32>
  %part = tensor.extract_slice %tile[0] [%n] [1] : tensor<64xf32> to tensor<?xf32>
  bufferization.materialize_in_destination %part in writable %from : (tensor<?xf32>, !head) -> ()
  return
}

// -----

#same = affine_map<(i) -> (i)>

// CHECK-LABEL: @atomic
// CHECK: tile.atomic <cas> %[[NEW:[a-z0-9_]*]], %arg0[%c0] strides[%c1] expected(%{{.*}}) {relaxed}
func.func @atomic(%x: memref<8xi32>, %old: memref<8xi32>, %new: memref<8xi32>, %gx: i32, %gy: i32, %gz: i32, %px: i32, %py: i32, %pz: i32)
    attributes {global_kernel = "local"} {
  linalg.generic {indexing_maps = [#same, #same, #same, #same], iterator_types = ["parallel"]}
      ins(%x, %old, %new : memref<8xi32>, memref<8xi32>, memref<8xi32>) outs(%x : memref<8xi32>)
      attrs = {GenericAtomicRMW = "cas", MemSemantic = "relaxed"} {
  ^bb0(%now: i32, %expected: i32, %value: i32, %out: i32):
    %is_expected = arith.cmpi eq, %now, %expected : i32
    %next = arith.select %is_expected, %value, %now : i32
    linalg.yield %next : i32
  }
  return
}

// -----

// CHECK-LABEL: @pointers
// CHECK: %[[BITS:.*]] = tile.reinterpret %arg0
// CHECK: memref.load %[[BITS]]
// CHECK: tile.address_of %arg0
// CHECK: %[[BASE:.*]] = tile.from_address
// CHECK: memref.store %{{.*}}, %[[BASE]]
func.func @pointers(%x: memref<?xf32>, %i: index, %gx: i32, %gy: i32, %gz: i32, %px: i32, %py: i32, %pz: i32)
    attributes {global_kernel = "local"} {
  %bits = builtin.unrealized_conversion_cast %x : memref<?xf32> to memref<?xi32>
  %value = memref.load %bits[%i] : memref<?xi32>
  %index = memref.extract_aligned_pointer_as_index %x : memref<?xf32> -> index
  %address = arith.index_cast %index : index to i64
  %base = hivm.hir.pointer_cast(%address) [%i] : memref<?xi32>
  memref.store %value, %base[%i] : memref<?xi32>
  return
}
