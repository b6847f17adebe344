// RUN: tilenpu-opt %s --convert-tile-to-simt=num-warps=8 --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s

// The gather and the arithmetic on its addresses go to the threads. The rest stays for SIMD.
// CHECK-LABEL: func.func @take_simt_0(
// CHECK-SAME: nvvm.reqntid = array<i32: 256>
// CHECK: arith.muli %{{.*}} : i32
// CHECK-LABEL: func.func @take(
// CHECK: %[[IDS:.*]] = tile.load
// CHECK-NOT: arith.muli
// CHECK: %[[PICKED:.*]] = outlined.call @take_simt_0 ins(%[[IDS]]
// CHECK: %[[Y:.*]] = math.exp %[[PICKED]]
// CHECK: tile.store %[[Y]]
module attributes {hacc.target = #hacc.target<"Ascend950">} {
  func.func @take(%x: memref<?xf32>, %ids: memref<?xi32>, %y: memref<?xf32>) attributes {tile.kernel} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %i = tile.load %ids[%c0] strides[%c1] : memref<?xi32> -> tensor<512xi32>
    %at = arith.muli %i, %i : tensor<512xi32>
    // expected-remark @+1 {{this runs as SIMT code, beside the kernel's SIMD code: each element has its own address or mask}}
    %a = tile.load %x[%c0] strides[%c0] indirect(%at : tensor<512xi32>) : memref<?xf32> -> tensor<512xf32>
    %e = math.exp %a : tensor<512xf32>
    tile.store %e, %y[%c0] strides[%c1] : tensor<512xf32>, memref<?xf32>
    return
  }
}

// -----

// Long rows are left to DMA, and so are sums whose old values nobody needs.
// CHECK-NOT: outlined
// CHECK-LABEL: func.func @long_rows(
// CHECK-NOT: outlined
// CHECK: return
module attributes {hacc.target = #hacc.target<"Ascend950">} {
  func.func @long_rows(%x: memref<?xf32>, %ids: memref<?xi32>, %y: memref<?xf32>) attributes {tile.kernel} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c64 = arith.constant 64 : index
    %i = tile.load %ids[%c0] strides[%c1, %c0] : memref<?xi32> -> tensor<16x1xi32>
    %a = tile.load %x[%c0] strides[%c0, %c1] indirect(%i : tensor<16x1xi32>) : memref<?xf32> -> tensor<16x64xf32>
    %old = tile.atomic <add> %a, %y[%c0] strides[%c64, %c1] : tensor<16x64xf32>, memref<?xf32>
    return
  }
}

// -----

// CHECK-LABEL: func.func @reasons(
// CHECK-NOT: tile.{{load|store|atomic|histogram}}
// CHECK: outlined.call {{.*}}fence
// CHECK-NEXT: return
module attributes {hacc.target = #hacc.target<"Ascend950">} {
  func.func @reasons(%x: memref<?xi32>, %y: memref<?xi32>, %pitch: index) attributes {tile.kernel} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %i = arith.constant dense<3> : tensor<16x1xi32>
    // expected-remark @+1 {{each short row has its own address or mask}}
    %a = tile.load %x[%c0] strides[%c0, %c1] indirect(%i : tensor<16x1xi32>) : memref<?xi32> -> tensor<16x8xi32>
    // expected-remark @+1 {{DMA has atomic add, max and min only, and does not return old values}}
    %old = tile.atomic <xor> %a, %y[%c0] strides[%pitch, %c1] : tensor<16x8xi32>, memref<?xi32>
    %one = arith.constant dense<1> : tensor<16x3xi32>
    // expected-remark @+1 {{its rows are not a multiple of 32 bytes}}
    tile.store %one, %x[%c0] strides[%pitch, %c1] : tensor<16x3xi32>, memref<?xi32>
    return
  }
}

// -----

// The vector unit has no instruction for a sine. For a few elements a scalar loop is faster.
// CHECK-LABEL: func.func @sines_simt_0(
// CHECK-SAME: nvvm.reqntid = array<i32: 64>
// CHECK: math.sin %{{.*}} : f32
// CHECK-LABEL: func.func @sines(
// CHECK: math.sin %{{.*}} : tensor<4xf32>
module attributes {hacc.target = #hacc.target<"Ascend950">} {
  func.func @sines(%x: memref<?xf32>) attributes {tile.kernel} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %many = tile.load %x[%c0] strides[%c1] : memref<?xf32> -> tensor<64xf32>
    %few = tile.load %x[%c0] strides[%c1] : memref<?xf32> -> tensor<4xf32>
    // expected-remark @+1 {{the vector unit has no 'math.sin' for f32}}
    %a = math.sin %many : tensor<64xf32>
    %b = math.sin %few : tensor<4xf32>
    tile.print "sines"(%a, %b : tensor<64xf32>, tensor<4xf32>)
    return
  }
}

// -----

// expected-error @+1 {{compile_mode 'unstructured_in_simt' needs SIMT, which Ascend910B1 does not have}}
func.func @no_threads() attributes {tile.kernel} {
  return
}
