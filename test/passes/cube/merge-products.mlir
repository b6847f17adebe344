// RUN: tilenpu-opt %s --tile-place-dots --tile-merge-products 2>%t | FileCheck %s
// RUN: FileCheck %s --check-prefix=REMARK < %t

!t = tensor<64x64xf16>
!c = tensor<64x64xf32>

// REMARK: remark: up to 2 x 4 programs share a product of 128 x 256, in a grid of more than 24
// CHECK-LABEL: @with_vector_work
// CHECK-SAME: tilenpu.merges_from = 25
// CHECK: tile.per_block
// CHECK: %[[RESULTS:.*]] = tile.workspace : memref<32768xf32>
// CHECK: scf.while
// CHECK: tile.dot {{.*}} tensor<128x64xf16>, tensor<64x256xf16> -> tensor<128x256xf32>
// CHECK: tile.store %{{.*}}, %[[RESULTS]][
// CHECK: scf.for
// CHECK: tile.load %[[RESULTS]][{{.*}}] strides[%c256{{.*}} -> tensor<64x64xf32>
// CHECK-NOT: tile.dot
// CHECK: math.exp
// CHECK: {tilenpu.program_loop}
func.func @with_vector_work(%a: memref<?xf16>, %b: memref<?xf16>, %out: memref<?xf32>, %n: index) attributes {tile.kernel} {
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %zero = arith.constant dense<0.0> : !c
  %x = tile.program_id 0
  %y = tile.program_id 1
  %i = arith.index_cast %x : i32 to index
  %j = arith.index_cast %y : i32 to index
  %row = arith.muli %i, %c64 : index
  %column = arith.muli %j, %c64 : index
  %start = arith.muli %row, %n : index
  %left = tile.load %a[%start] strides[%n, %c1] : memref<?xf16> -> !t
  %right = tile.load %b[%column] strides[%n, %c1] : memref<?xf16> -> !t
  %product = tile.dot %left, %right, %zero : !t, !t -> !c
  %result = math.exp %product : !c
  %at = arith.addi %start, %column : index
  tile.store %result, %out[%at] strides[%n, %c1] : !c, memref<?xf32>
  return
}

// REMARK: remark: programs' products are not merged: their tiles do not lie side by side
// CHECK-LABEL: @nothing_in_common
// CHECK-NOT: tile.per_block
func.func @nothing_in_common(%a: memref<?xf16>, %out: memref<?xf32>, %n: index) attributes {tile.kernel} {
  %c1 = arith.constant 1 : index
  %zero = arith.constant dense<0.0> : !c
  %x = tile.program_id 0
  %i = arith.index_cast %x : i32 to index
  %at = arith.muli %i, %n : index
  %left = tile.load %a[%at] strides[%n, %c1] : memref<?xf16> -> !t
  %right = tile.load %a[%at] strides[%c1, %n] : memref<?xf16> -> !t
  %product = tile.dot %left, %right, %zero : !t, !t -> !c
  tile.store %product, %out[%at] strides[%n, %c1] : !c, memref<?xf32>
  return
}

// REMARK: remark: programs' products are not merged: the kernel may write the array that this reads
// CHECK-LABEL: @in_place
// CHECK-NOT: tile.per_block
func.func @in_place(%a: memref<?xf32>, %b: memref<?xf32>, %n: index) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant dense<0.0> : !c
  %x = tile.program_id 0
  %at = arith.index_cast %x : i32 to index
  %left = tile.load %a[%at] strides[%n, %c1] : memref<?xf32> -> !c
  %right = tile.load %b[%c0] strides[%n, %c1] : memref<?xf32> -> !c
  %product = tile.dot %left, %right, %zero : !c, !c -> !c
  tile.store %product, %a[%at] strides[%n, %c1] : !c, memref<?xf32>
  return
}

// REMARK: remark: programs' products are not merged: each has many tiles in this loop
// CHECK-LABEL: @persistent
// CHECK-NOT: tile.per_block
func.func @persistent(%a: memref<?xf16>, %out: memref<?xf32>, %n: index, %tiles: i32) attributes {tile.kernel} {
  %c1 = arith.constant 1 : index
  %zero = arith.constant dense<0.0> : !c
  %x = tile.program_id 0
  %programs = tile.num_programs 0
  scf.for %t = %x to %tiles step %programs : i32 {
    %at = arith.index_cast %t : i32 to index
    %left = tile.load %a[%at] strides[%n, %c1] : memref<?xf16> -> !t
    %product = tile.dot %left, %left, %zero : !t, !t -> !c
    tile.store %product, %out[%at] strides[%n, %c1] : !c, memref<?xf32>
  }
  return
}
