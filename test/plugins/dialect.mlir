// DEFINE: %{plugin} = --load-pass-plugin=%S/Inputs/toy.py
// RUN: tilenpu-opt %s %{plugin} --canonicalize | FileCheck %s

// An installed plugin needs no flag.
// RUN: env PYTHONPATH=%S/Inputs/installed:%S/Inputs tilenpu-opt %s --canonicalize | FileCheck %s

// Nothing can run until the dialect is lowered, so that is where --bisect starts.
// RUN: tilenpu-run %s %{plugin} --insert-before=tile-simplify=lower-toy 8xf32=arange --bisect \
// RUN:   | FileCheck %s --check-prefix=RESULT

// The op prints in its own syntax, and being pure it goes if it is dead.
// CHECK:     toy.power %{{.*}}, 3 : tensor<8xf32>
// CHECK-NOT: toy.power

// RESULT: arg0: 8xf32 = [0, 1, 8, 27, 64, 125, 216, 343]
// RESULT: the simplest lowering {{ *}} cannot be finished
// RESULT: after lower-toy (before tile-simplify) {{ *}}the reference
// RESULT: no pass goes wrong
func.func @cube(%x: memref<?xf32>) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %0 = tile.load %x[%c0] strides[%c1] : memref<?xf32> -> tensor<8xf32>
  %1 = toy.power %0, 3 : tensor<8xf32>
  %dead = toy.power %0, 2 : tensor<8xf32>
  tile.store %1, %x[%c0] strides[%c1] : tensor<8xf32>, memref<?xf32>
  return
}
