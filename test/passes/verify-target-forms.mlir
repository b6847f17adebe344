// RUN: tilenpu-opt %s --split-input-file --hivm-verify-target --verify-diagnostics
// RUN: tilenpu-opt %s --split-input-file --hivm-verify-target=hand-written

func.func @f(%at: i64, %i: index, %x: memref<?xf32, #hivm.address_space<gm>>) {
  %v = arith.constant 1.0 : f32
  // expected-error @below {{leaves a scalar in the core's cache}}
  memref.store %v, %x[%i] : memref<?xf32, #hivm.address_space<gm>>
  return
}

// -----

func.func @f(%at: i64, %i: index, %x: memref<?xf32, #hivm.address_space<gm>>) {
  %v = arith.constant 1.0 : f32
  // expected-error @below {{is not an instruction of the scalar unit}}
  %old = memref.atomic_rmw addf %v, %x[%i] : (f32, memref<?xf32, #hivm.address_space<gm>>) -> f32
  return
}

// -----

func.func @f(%at: i64, %i: index, %x: memref<16xf32, strided<[2]>, #hivm.address_space<gm>>) {
  %t = hivm.hir.pointer_cast(%at) : memref<16xf32, #hivm.address_space<ub>>
  // expected-error @below {{needs a block of UB for each element}}
  hivm.hir.store ins(%t : memref<16xf32, #hivm.address_space<ub>>) outs(%x : memref<16xf32, strided<[2]>, #hivm.address_space<gm>>)
  return
}

// -----

func.func @f(%at: i64, %i: index) {
  %t = hivm.hir.pointer_cast(%at) : memref<16xf32, #hivm.address_space<ub>>
  // expected-error @below {{writes whole runs of 32 elements}}
  hivm.hir.vsort ins(%t : memref<16xf32, #hivm.address_space<ub>>) outs(%t : memref<16xf32, #hivm.address_space<ub>>) descending = true sort_axis = 0
  return
}

// -----

func.func @f(%at: i64, %i: index) {
  %t = hivm.hir.pointer_cast(%at) : memref<64xi16, #hivm.address_space<ub>>
  %b = hivm.hir.pointer_cast(%at) : memref<64xi8, #hivm.address_space<ub>>
  // expected-error @below {{writes whole runs of 1024 bytes}}
  hivm.hir.vcast ins(%t : memref<64xi16, #hivm.address_space<ub>>) outs(%b : memref<64xi8, #hivm.address_space<ub>>) round_mode = <truncwithoverflow>
  return
}

// -----

func.func @f(%at: i64, %i: index) {
  %a = hivm.hir.pointer_cast(%at) : memref<2x1x16x8xf32, #hivm.address_space<cbuf>>
  %b = hivm.hir.pointer_cast(%at) : memref<256x1x16x8xf32, #hivm.address_space<cbuf>>
  %c = hivm.hir.pointer_cast(%at) : memref<128x1x16x16xf32, #hivm.address_space<cc>>
  %r = hivm.hir.pointer_cast(%at) : memref<1x2048xf32, #hivm.address_space<cbuf>>
  %t = arith.constant true
  // expected-error @below {{has more than the 1024 rows or columns}}
  hivm.hir.mmadL1 ins(%a, %b, %t, %i, %i, %i : memref<2x1x16x8xf32, #hivm.address_space<cbuf>>, memref<256x1x16x8xf32, #hivm.address_space<cbuf>>, i1, index, index, index) outs(%c : memref<128x1x16x16xf32, #hivm.address_space<cc>>)
  return
}

// -----

func.func @f(%at: i64, %i: index) {
  %a = hivm.hir.pointer_cast(%at) : memref<2x1x16x8xf32, #hivm.address_space<cbuf>>
  %b = hivm.hir.pointer_cast(%at) : memref<64x1x16x8xf32, #hivm.address_space<cbuf>>
  %c = hivm.hir.pointer_cast(%at) : memref<32x1x16x16xf32, #hivm.address_space<cc>>
  %r = hivm.hir.pointer_cast(%at) : memref<1x512xf32, #hivm.address_space<cbuf>>
  %t = arith.constant true
  // expected-error @below {{has a bias of 2048 bytes, but the table holds 1024}}
  hivm.hir.mmadL1 ins(%a, %b, %t, %i, %i, %i, %r : memref<2x1x16x8xf32, #hivm.address_space<cbuf>>, memref<64x1x16x8xf32, #hivm.address_space<cbuf>>, i1, index, index, index, memref<1x512xf32, #hivm.address_space<cbuf>>) outs(%c : memref<32x1x16x16xf32, #hivm.address_space<cc>>)
  return
}

// -----

func.func @f(%at: i64, %i: index, %x: memref<?xf32, #hivm.address_space<gm>>) {
  %back = arith.constant -8 : index
  %l1 = hivm.hir.pointer_cast(%at) : memref<1x1x16x8xf32, #hivm.address_space<cbuf>>
  %rows = memref.reinterpret_cast %x to offset: [0], sizes: [16, 8], strides: [%back, 1] : memref<?xf32, #hivm.address_space<gm>> to memref<16x8xf32, strided<[?, 1]>, #hivm.address_space<gm>>
  // expected-error @below {{cannot step from row to row by less than 1}}
  hivm.hir.nd2nz {dst_continuous} ins(%rows : memref<16x8xf32, strided<[?, 1]>, #hivm.address_space<gm>>) outs(%l1 : memref<1x1x16x8xf32, #hivm.address_space<cbuf>>)
  return
}

// -----

func.func @f(%x: f64) {
  // expected-error @below {{has no scalar instruction for f64}}
  %y = arith.addf %x, %x : f64
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @below {{run hivm-expand-scalar-maths}}
  %y = math.log %x : f32
  return
}
