// RUN: tilenpu-opt %s --tile-store-columns | FileCheck %s

// CHECK-LABEL: @by_columns
// CHECK: %[[TURNED:.*]] = tile.transpose
// CHECK: tile.store %[[TURNED]], %arg0[%arg1] strides[%arg1, %c1] upper[%arg3, %arg2] : tensor<64x32xf16>
// CHECK: tile.store {{.*}} strides[%c1, %arg1] : tensor<8x64xf16>
func.func @by_columns(%out: memref<?xf16>, %pitch: index, %rows: index, %columns: index) attributes {tile.kernel} {
  %c1 = arith.constant 1 : index
  %large = arith.constant dense<1.0> : tensor<32x64xf16>
  %flat = arith.constant dense<1.0> : tensor<8x64xf16>
  tile.store %large, %out[%pitch] strides[%c1, %pitch] upper[%rows, %columns] : tensor<32x64xf16>, memref<?xf16>
  tile.store %flat, %out[%pitch] strides[%c1, %pitch] : tensor<8x64xf16>, memref<?xf16>
  return
}
