// RUN: tilenpu-opt %s --hivm-bufferize --hivm-infer-data-layout --canonicalize \
// RUN:   --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @plain
// CHECK: memref.alloc() : memref<3x2x16x16xf16, #hivm.address_space<cbuf>>
// CHECK: memref.alloc() : memref<2x2x16x16xf32, #hivm.address_space<cc>>
// CHECK: hivm.hir.vbrc {{.*}} memref<1536xf16
// CHECK: hivm.hir.nd2nz {dst_continuous} ins(%arg0
// CHECK-NOT: convert_layout
// CHECK: hivm.hir.mmadL1 {b_transpose}
// CHECK: hivm.hir.fixpipe {enable_nz2nd}
func.func @plain(%x: memref<20x40xf16>, %y: memref<20x20xf32>, %p: i1, %n: index, %zero: f16) {
  %a = memref.alloc() : memref<20x40xf16, #hivm.address_space<cbuf>>
  %c = memref.alloc() : memref<20x20xf32>
  hivm.hir.vbrc ins(%zero : f16) outs(%a : memref<20x40xf16, #hivm.address_space<cbuf>>)
  hivm.hir.load ins(%x : memref<20x40xf16>) outs(%a : memref<20x40xf16, #hivm.address_space<cbuf>>)
  %b = hivm.hir.convert_layout %a output_shape [3, 2, 16, 16] {srcLayout = #hivm.data_layout<ND>, dstLayout = #hivm.data_layout<zN>} : (memref<20x40xf16, #hivm.address_space<cbuf>>) -> memref<3x2x16x16xf16, #hivm.address_space<cbuf>>
  hivm.hir.mmadL1 {b_transpose} ins(%a, %b, %p, %n, %n, %n : memref<20x40xf16, #hivm.address_space<cbuf>>, memref<3x2x16x16xf16, #hivm.address_space<cbuf>>, i1, index, index, index) outs(%c : memref<20x20xf32>)
  hivm.hir.fixpipe ins(%c : memref<20x20xf32>) outs(%y : memref<20x20xf32>)
  return
}

// -----

func.func @inner_slice(%x: memref<16x16xf16>) {
  %a = memref.alloc() : memref<32x16xf16>
  // expected-error @+1 {{only the top left corner of a cube's matrix can be sliced}}
  %lower = memref.subview %a[16, 0] [16, 16] [1, 1] : memref<32x16xf16> to memref<16x16xf16, strided<[16, 1], offset: 256>>
  hivm.hir.nd2nz ins(%x : memref<16x16xf16>) outs(%lower : memref<16x16xf16, strided<[16, 1], offset: 256>>)
  return
}

// -----

func.func @dynamic_matrix(%x: memref<?x16xf16>, %n: index) {
  %a = memref.alloc(%n) : memref<?x16xf16>
  // expected-error @+1 {{needs fractals, or a matrix in a memref.alloc of static shape}}
  hivm.hir.nd2nz ins(%x : memref<?x16xf16>) outs(%a : memref<?x16xf16>)
  return
}

// -----

func.func @scalar_access(%x: memref<16x16xf16>, %n: index, %value: f16) {
  %a = memref.alloc() : memref<16x16xf16>
  hivm.hir.nd2nz ins(%x : memref<16x16xf16>) outs(%a : memref<16x16xf16>)
  // expected-error @+1 {{'memref.store' cannot use a matrix of the cube this way}}
  memref.store %value, %a[%n, %n] : memref<16x16xf16>
  return
}

// -----

func.func @conversion_of_an_argument(%x: memref<16x16xf16>) {
  // expected-error @+1 {{needs a plain matrix that the cube works on}}
  %0 = hivm.hir.convert_layout %x output_shape [1, 1, 16, 16] {srcLayout = #hivm.data_layout<ND>, dstLayout = #hivm.data_layout<zN>} : (memref<16x16xf16>) -> memref<1x1x16x16xf16>
  return
}
