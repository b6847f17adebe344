// RUN: tilenpu-opt %s --hivm-tile-matmul --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @tiles
// CHECK: hivm.hir.get_block_num
// CHECK: scf.for
// CHECK:   scf.for
// CHECK-COUNT-2: hivm.hir.nd2nz
// CHECK:     hivm.hir.mmadL1
// CHECK-NEXT: }
// CHECK:   hivm.hir.fixpipe {{.*}}F322F16
func.func @tiles(%a: memref<256x512xf16>, %b: memref<512x256xf16>, %c: memref<256x256xf16>) {
  hivm.hir.matmul ins(%a, %b : memref<256x512xf16>, memref<512x256xf16>) outs(%c : memref<256x256xf16>)
  return
}

// -----

func.func @descale(%a: memref<16x16xi8>, %c: memref<16x16xf16>, %scale: memref<1xf32>) {
  // expected-error @+1 {{'hivm.hir.matmul' with 'descale' is not supported}}
  hivm.hir.matmul ins(%a, %a : memref<16x16xi8>, memref<16x16xi8>) outs(%c : memref<16x16xf16>) descale = %scale : memref<1xf32>
  return
}

// -----

func.func @result_type(%a: memref<16x16xi8>, %c: memref<16x16xf16>) {
  // expected-error @+1 {{a product of i8 cannot be stored as f16}}
  hivm.hir.matmul ins(%a, %a : memref<16x16xi8>, memref<16x16xi8>) outs(%c : memref<16x16xf16>)
  return
}
