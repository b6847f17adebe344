// RUN: tilenpu-opt %s --tile-find-tails | FileCheck %s
// RUN: tilenpu-opt %s --tile-find-tails --convert-tile-to-hivm --hivm-bufferize --hivm-plan-memory --hivm-skip-tails \
// RUN:   | FileCheck %s --check-prefix=HIVM

!row = tensor<2048xf32>

// CHECK: annotation.mark {{.*}} {tilenpu.bound = 0 : i32, tilenpu.parts = 4 : i32}
// CHECK: math.exp %{{\w+}} {tilenpu.bound = 0 : i32}
// CHECK: math.sqrt %{{\w+}} : tensor
// HIVM-NOT: tilenpu.bound
// HIVM: hivm.hir.vexp ins(%{{\w+}} : memref<?xf32
// HIVM: hivm.hir.vsqrt ins(%{{\w+}} : memref<2048xf32
func.func @only_what_a_store_leaves_out(%x: memref<?xf32>, %y: memref<?xf32>, %count: i32) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.index_cast %count : i32 to index
  %v = tile.load %x[%c0] strides[%c1] : memref<?xf32> -> !row
  %bounded = math.exp %v : !row
  tile.store %bounded, %x[%c0] strides[%c1] upper[%n] : !row, memref<?xf32>
  %whole = math.sqrt %v : !row
  tile.store %whole, %y[%c0] strides[%c1] : !row, memref<?xf32>
  return
}
