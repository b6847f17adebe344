// RUN: tilenpu-opt %s --split-input-file --verify-diagnostics | FileCheck %s

func.func @row(%a: memref<1x?xf32, strided<[32, 2], offset: ?>>) {
  // CHECK: memref.collapse_shape %arg0 {{\[}}[0, 1]] {mark} : memref<1x?xf32, strided<[32, 2], offset: ?>> into memref<?xf32, strided<[2], offset: ?>>
  %0 = memref.collapse_shape %a [[0, 1]] {mark}
      : memref<1x?xf32, strided<[32, 2], offset: ?>> into memref<?xf32, strided<[2], offset: ?>>
  return
}

// -----

func.func @wrong_stride(%a: memref<1x?xf32, strided<[32, 2]>>) {
  // expected-error @+1 {{needs a result of type memref<?xf32, strided<[2]>>}}
  %0 = memref.collapse_shape %a [[0, 1]]
      : memref<1x?xf32, strided<[32, 2]>> into memref<?xf32, strided<[1]>>
  return
}
