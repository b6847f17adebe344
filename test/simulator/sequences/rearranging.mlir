// RUN: tilenpu-run %s --check --print 1,2,3,4 2x3xf32=arange 2x6xf32 3x6xf32 4xf32 1xi64 | FileCheck %s

// CHECK: arg1: 2x6xf32 = {{\[}}[0, 1, 2, 0, 1, 4], [3, 4, 5, 9, 16, 25]]
// CHECK: arg2: 3x6xf32 = {{\[}}[-1, -1, -1, -1, -1, -1], [-1, -1, 0, 1, 2, -1], [-1, -1, 3, 4, 5, -1]]
// CHECK: arg3: 4xf32 = [4, 9, 16, 25]
// CHECK: arg4: 1xi64 = [4]
func.func @kernel(%x: tensor<2x3xf32>, %joined: memref<2x6xf32>, %padded: memref<3x6xf32>, %large: memref<4xf32>, %count: memref<1xi64>) {
  %e = tensor.empty() : tensor<2x3xf32>
  %a = hivm.hir.load ins(%x : tensor<2x3xf32>) outs(%e : tensor<2x3xf32>) -> tensor<2x3xf32>
  %squares = hivm.hir.vmul ins(%a, %a : tensor<2x3xf32>, tensor<2x3xf32>) outs(%e : tensor<2x3xf32>) -> tensor<2x3xf32>

  %e1 = tensor.empty() : tensor<2x6xf32>
  %both = hivm.hir.vconcat dim(1) ins(%a, %squares : tensor<2x3xf32>, tensor<2x3xf32>) outs(%e1 : tensor<2x6xf32>) -> tensor<2x6xf32>
  hivm.hir.store ins(%both : tensor<2x6xf32>) outs(%joined : memref<2x6xf32>)

  %two = arith.constant 2 : index
  %fill = arith.constant -1.0 : f32
  %e2 = tensor.empty() : tensor<3x6xf32>
  %framed = hivm.hir.vpad ins(%a : tensor<2x3xf32>) outs(%e2 : tensor<3x6xf32>) low[1, %two] high[0, 1] pad_value %fill : f32 -> tensor<3x6xf32>
  hivm.hir.store ins(%framed : tensor<3x6xf32>) outs(%padded : memref<3x6xf32>)

  %limit = arith.constant 3.0 : f32
  %flat = tensor.collapse_shape %squares [[0, 1]] : tensor<2x3xf32> into tensor<6xf32>
  %e3 = tensor.empty() : tensor<6xi1>
  %mask = hivm.hir.vcmp ins(%flat, %limit : tensor<6xf32>, f32) outs(%e3 : tensor<6xi1>) compare_mode = <gt> -> tensor<6xi1>
  %e4 = tensor.empty() : tensor<6xf32>
  %e5 = tensor.empty() : tensor<1xi64>
  %packed, %n = hivm.hir.vgathermask ins(%flat : tensor<6xf32>) mask(%mask : tensor<6xi1>) outs(%e4, %e5 : tensor<6xf32>, tensor<1xi64>) -> tensor<6xf32>, tensor<1xi64>
  %head = tensor.extract_slice %packed[0] [4] [1] : tensor<6xf32> to tensor<4xf32>
  hivm.hir.store ins(%head : tensor<4xf32>) outs(%large : memref<4xf32>)
  hivm.hir.store ins(%n : tensor<1xi64>) outs(%count : memref<1xi64>)
  return
}
