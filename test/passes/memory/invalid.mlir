// RUN: tilenpu-opt %s --hivm-bufferize --hivm-plan-memory --hivm-enable-multi-buffer --split-input-file --verify-diagnostics

func.func @dynamic_tensor(%n: index) {
  // expected-error @+1 {{a tile needs a static shape, but this is tensor<?xf32>}}
  %e = tensor.empty(%n) : tensor<?xf32>
  return
}

// -----

func.func @unknown_tensor_op(%v: f32) {
  // expected-error @+1 {{'tensor.from_elements' on tensors is not supported in HIVM}}
  %t = tensor.from_elements %v : tensor<1xf32>
  return
}

// -----

func.func @result_is_on_chip() -> tensor<8xf32> {
  %t = arith.constant dense<1.0> : tensor<8xf32>
  // expected-error @+1 {{a kernel can only return a tensor that it stored into an argument}}
  return %t : tensor<8xf32>
}

// -----

func.func @copy_of_gm(%a: tensor<8xf32>, %c: i1) {
  // expected-error @+1 {{this needs a copy of a tile in gm; only UB can be copied}}
  %t = arith.select %c, %a, %a : tensor<8xf32>
  return
}

// -----

func.func @two_memories(%x: memref<16x16xf16>) {
  %a = memref.alloc() : memref<16x16xf16>
  // expected-error @+1 {{'hivm.hir.nd2nz' needs 'dst' in cbuf, but other ops need it in ub}}
  hivm.hir.nd2nz ins(%x : memref<16x16xf16>) outs(%a : memref<16x16xf16>)
  hivm.hir.store ins(%a : memref<16x16xf16>) outs(%x : memref<16x16xf16>)
  return
}

// -----

func.func @dynamic_buffer(%n: index, %v: f32) {
  // expected-error @+1 {{a buffer needs a static shape and the default layout}}
  %a = memref.alloc(%n) : memref<?xf32>
  memref.store %v, %a[%n] : memref<?xf32>
  return
}

// -----

func.func @allocation_in_gm(%n: index, %v: f32) {
  // expected-error @+1 {{memref.alloc must be in ub, cbuf or cc}}
  %a = memref.alloc() : memref<8xf32, #hivm.address_space<gm>>
  memref.store %v, %a[%n] : memref<8xf32, #hivm.address_space<gm>>
  return
}

// -----

func.func @yielded_allocation(%n: index) {
  %a = memref.alloc() : memref<8xf32>
  %r = scf.for %i = %n to %n step %n iter_args(%old = %a) -> memref<8xf32> {
    // expected-error @+1 {{a buffer that is allocated in a loop cannot be yielded from it}}
    %new = memref.alloc() : memref<8xf32>
    scf.yield %new : memref<8xf32>
  }
  return
}

// -----

func.func @upstream_copy(%x: memref<8xf32>) {
  // expected-error @+1 {{use hivm.hir.load, store or copy instead of 'memref.copy'}}
  memref.copy %x, %x : memref<8xf32> to memref<8xf32>
  return
}

// -----

func.func @call() {
  // expected-error @+1 {{'func.call' is not supported in HIVM}}
  func.call @call() : () -> ()
  return
}

// -----

func.func @two_addresses_and_no_loop(%a: i64) {
  // expected-error @+1 {{a buffer can only alternate two addresses in an scf.for}}
  %b = hivm.hir.pointer_cast(%a, %a) : memref<8xf32, #hivm.address_space<ub>>
  return
}

// -----

func.func @too_much(%x: memref<30000xf32>) {
  // expected-error @+2 {{UB overflow: 'too_much' needs 240000 bytes, but there are 196608}}
  // expected-note @+1 {{these buffers are live at once}}
  %a = memref.alloc() : memref<30000xf32>
  %b = memref.alloc() : memref<30000xf32>
  hivm.hir.load ins(%x : memref<30000xf32>) outs(%a : memref<30000xf32>)
  hivm.hir.load ins(%x : memref<30000xf32>) outs(%b : memref<30000xf32>)
  hivm.hir.store ins(%a : memref<30000xf32>) outs(%x : memref<30000xf32>)
  return
}
