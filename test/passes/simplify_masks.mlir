// RUN: tilenpu-opt %s --tile-legalize --tile-simplify=masks=false | FileCheck %s

// A mask is packed into bits, so it must be broadcast in the type that legalisation chose.
// CHECK: %[[WIDE:.*]] = tile.broadcast %{{.*}} : tensor<1x16xf16> -> tensor<4x16xf16>
// CHECK: arith.cmpf une, %[[WIDE]]
func.func @masks_stay_widened(%mask: tensor<1x16xi1>) attributes {tile.kernel} {
  %wide = tile.broadcast %mask : tensor<1x16xi1> -> tensor<4x16xi1>
  tile.assert %wide, "holds" : tensor<4x16xi1>
  return
}
