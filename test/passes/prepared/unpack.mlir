// RUN: tilenpu-opt %s --tile-unpack-operands | FileCheck %s

!half = tensor<32x32xf16>
!word = tensor<32x32xi32>
!sum = tensor<32x32xf32>

// CHECK-LABEL: @by_columns(
// CHECK: %[[BYTES:.*]] = tile.load %arg0[%arg1] strides[%arg1, %c1]
// CHECK: %[[HALVES:.*]] = arith.sitofp %[[BYTES]]
// CHECK: %[[W:.*]] = tile.transpose %[[HALVES]]
// CHECK: tile.dot %arg2, %[[W]]
func.func @by_columns(%w: memref<?xi8>, %n: index, %a: !half, %c: !sum) attributes {tile.kernel} {
  %c1 = arith.constant 1 : index
  %bytes = tile.load %w[%n] strides[%c1, %n] : memref<?xi8> -> tensor<32x32xi8>
  %b = arith.sitofp %bytes : tensor<32x32xi8> to !half
  %y = tile.dot %a, %b, %c : !half, !half -> !sum
  tile.print "" (%y : !sum)
  return
}

// Only shifts that are known to leave the field within the word become a product.
// CHECK-LABEL: @fields(
// CHECK: %[[LIFTED:.*]] = arith.muli %arg0
// CHECK: arith.shrsi %[[LIFTED]]
// CHECK: arith.shrsi %arg0, %arg1
func.func @fields(%w: !word, %any: !word, %a: !half, %c: !sum) attributes {tile.kernel} {
  %ones = arith.constant dense<15> : !word
  %places = arith.constant dense<29> : !word
  %bounded = arith.remsi %any, %places : !word
  %x = arith.shrsi %w, %bounded : !word
  %first = arith.andi %x, %ones : !word
  %z = arith.shrsi %w, %any : !word
  %second = arith.andi %z, %ones : !word
  %both = arith.addi %first, %second : !word
  %b = arith.sitofp %both : !word to !half
  %y = tile.dot %a, %b, %c : !half, !half -> !sum
  tile.print "" (%y : !sum)
  return
}
