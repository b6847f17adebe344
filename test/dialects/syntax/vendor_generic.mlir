// REQUIRES: bishengir
// RUN: tilenpu-opt %s > %t
// RUN: bishengir-opt %s --mlir-print-op-generic | tilenpu-opt | diff %t -

// Ops whose generic form, as LLVM 19 prints it, is not ours.

func.func @implied_bodies(%x: tensor<4x8xf32>, %s: f32) {
  %0 = linalg.elemwise_unary {fun = #linalg.unary_fn<log>} ins(%x : tensor<4x8xf32>) outs(%x : tensor<4x8xf32>) -> tensor<4x8xf32>
  %1 = linalg.elemwise_binary {fun = #linalg.binary_fn<mul>} ins(%0, %s : tensor<4x8xf32>, f32) outs(%x : tensor<4x8xf32>) -> tensor<4x8xf32>
  %2 = linalg.elemwise_binary ins(%0, %1 : tensor<4x8xf32>, tensor<4x8xf32>) outs(%x : tensor<4x8xf32>) -> tensor<4x8xf32>
  %3 = hfusion.elemwise_unary {fun = #hfusion.unary_fn<relu>} ins(%2 : tensor<4x8xf32>) outs(%x : tensor<4x8xf32>) -> tensor<4x8xf32>
  return
}

func.func @renamed(%x: tensor<8xf32>, %m: memref<1x?xf32, strided<[32, 1]>>, %n: memref<2x4xf32>) {
  %0 = bufferization.to_memref %x : memref<8xf32>
  %1 = memref.collapse_shape %m [[0, 1]] : memref<1x?xf32, strided<[32, 1]>> into memref<?xf32, strided<[1]>>
  %2 = memref.collapse_shape %n [[0, 1]] : memref<2x4xf32> into memref<8xf32>
  return
}

func.func @lists_of_integers(%v: vector<2x8xf32>, %sums: vector<2xf32>) {
  %0 = vector.constant_mask [1, 5] : vector<2x8xi1>
  %1 = vector.multi_reduction <add>, %v, %sums [1] : vector<2x8xf32> to vector<2xf32>
  return
}
