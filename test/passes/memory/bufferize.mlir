// RUN: tilenpu-opt %s --hivm-bufferize --verify-diagnostics | FileCheck %s

#gm = #hivm.address_space<gm>
!gm = memref<16xf32, #gm>
!t = tensor<16xf32>

// CHECK-LABEL: @a_shared_empty_gives_two_buffers
// CHECK: %[[A:.*]] = memref.alloc() : memref<16xf32, #hivm.address_space<ub>>
// CHECK: hir.load {{.*}} outs(%[[A]] :
// CHECK: %[[B:.*]] = memref.alloc()
// CHECK: hir.vexp ins(%[[A]] : {{.*}} outs(%[[B]] :
// CHECK: hir.store ins(%[[A]] :
func.func @a_shared_empty_gives_two_buffers(%x: !gm) {
  %e = tensor.empty() : !t
  %a = hivm.hir.load ins(%x : !gm) outs(%e : !t) -> !t
  %b = hivm.hir.vexp ins(%a : !t) outs(%e : !t) -> !t
  hivm.hir.store ins(%a : !t) outs(%x : !gm)
  hivm.hir.store ins(%b : !t) outs(%x : !gm)
  return
}

// CHECK-LABEL: @an_update_copies_only_if_the_old_value_is_read
// CHECK: hir.load {{.*}} outs(%[[A:.*]] : memref
// CHECK: hir.copy ins(%[[A]] : {{.*}} outs(%[[B:.*]] : memref
// CHECK-NEXT: memref.store %{{.*}}, %[[B]][
// CHECK-NEXT: memref.store %{{.*}}, %[[B]][
// CHECK-NEXT: hir.store ins(%[[A]] :
func.func @an_update_copies_only_if_the_old_value_is_read(%x: !gm, %v: f32, %i: index) {
  %e = tensor.empty() : !t
  %a = hivm.hir.load ins(%x : !gm) outs(%e : !t) -> !t
  %b = tensor.insert %v into %a[%i] : !t
  %c = tensor.insert %v into %b[%i] : !t
  hivm.hir.store ins(%a : !t) outs(%x : !gm)
  hivm.hir.store ins(%c : !t) outs(%x : !gm)
  return
}

// CHECK-LABEL: @the_next_iteration_reads_the_old_value
// CHECK: scf.for
// CHECK: hir.copy
// CHECK-NEXT: memref.store
func.func @the_next_iteration_reads_the_old_value(%x: !gm, %v: f32, %n: index) {
  %e = tensor.empty() : !t
  %a = hivm.hir.load ins(%x : !gm) outs(%e : !t) -> !t
  scf.for %i = %n to %n step %n {
    %b = tensor.insert %v into %a[%i] : !t
    hivm.hir.store ins(%b : !t) outs(%x : !gm)
  }
  return
}

// CHECK-LABEL: @an_accumulator_is_one_buffer
// CHECK: hir.load {{.*}} outs(%[[A:.*]] : memref
// CHECK-NEXT: scf.for %{{.*}} step %{{[a-z0-9]+}} {
// CHECK-NEXT: hir.vexp ins(%[[A]] : {{.*}} outs(%[[A]] :
// CHECK-NEXT: }
// CHECK-NEXT: hir.store ins(%[[A]] :
func.func @an_accumulator_is_one_buffer(%x: !gm, %n: index) {
  %e = tensor.empty() : !t
  %a = hivm.hir.load ins(%x : !gm) outs(%e : !t) -> !t
  %r = scf.for %i = %n to %n step %n iter_args(%acc = %a) -> !t {
    %b = hivm.hir.vexp ins(%acc : !t) outs(%e : !t) -> !t
    scf.yield %b : !t
  }
  hivm.hir.store ins(%r : !t) outs(%x : !gm)
  return
}

// CHECK-LABEL: @a_swap_goes_through_a_temporary
// CHECK: scf.for
// CHECK: %[[T:.*]] = memref.alloc()
// CHECK-NEXT: hir.copy ins(%[[B:.*]] : {{.*}} outs(%[[T]] :
// CHECK-NEXT: hir.copy ins(%[[A:.*]] : {{.*}} outs(%[[B]] :
// CHECK-NEXT: hir.copy ins(%[[T]] : {{.*}} outs(%[[A]] :
func.func @a_swap_goes_through_a_temporary(%x: !gm, %n: index) {
  %e = tensor.empty() : !t
  %a = hivm.hir.load ins(%x : !gm) outs(%e : !t) -> !t
  %b = hivm.hir.vexp ins(%a : !t) outs(%e : !t) -> !t
  %r:2 = scf.for %i = %n to %n step %n iter_args(%p = %a, %q = %b) -> (!t, !t) {
    scf.yield %q, %p : !t, !t
  }
  hivm.hir.store ins(%r#0 : !t) outs(%x : !gm)
  return
}

// CHECK-LABEL: @a_while_loop_keeps_its_scalars
// CHECK: scf.while (%{{.*}} = %{{.*}}) : (i1) -> i1 {
// CHECK-NOT: hir.copy
// CHECK: hir.store
func.func @a_while_loop_keeps_its_scalars(%x: !gm, %go: i1) {
  %e = tensor.empty() : !t
  %a = hivm.hir.load ins(%x : !gm) outs(%e : !t) -> !t
  %r:2 = scf.while (%p = %a, %c = %go) : (!t, i1) -> (!t, i1) {
    scf.condition(%c) %p, %c : !t, i1
  } do {
  ^bb0(%q: !t, %d: i1):
    %b = hivm.hir.vexp ins(%q : !t) outs(%e : !t) -> !t
    scf.yield %b, %d : !t, i1
  }
  hivm.hir.store ins(%r#0 : !t) outs(%x : !gm)
  return
}

// CHECK-LABEL: @doubles_are_copied_as_one_row_of_integers
// CHECK: scf.if
// CHECK: hir.copy ins(%{{.*}} : memref<16xi64, #hivm.address_space<ub>>)
func.func @doubles_are_copied_as_one_row_of_integers(
    %a: memref<2x8xf64, #hivm.address_space<ub>>, %c: i1, %i: index) -> f64 {
  %t = bufferization.to_tensor %a : memref<2x8xf64, #hivm.address_space<ub>> to tensor<2x8xf64>
  %e = tensor.empty() : tensor<2x8xf64>
  %r = arith.select %c, %t, %e : tensor<2x8xf64>
  %v = tensor.extract %r[%i, %i] : tensor<2x8xf64>
  return %v : f64
}

// CHECK-LABEL: @only_an_unaligned_slice_is_copied
// CHECK: %[[VIEW:.*]] = memref.subview %{{.*}}[8] [8] [1]
// CHECK: scf.for
// CHECK-NEXT: memref.load
// CHECK-NEXT: memref.store %{{.*}}, %[[COPY:.*]][
// CHECK: hir.vadd ins(%[[VIEW]], %[[COPY]] :
func.func @only_an_unaligned_slice_is_copied(%x: !gm, %y: memref<8xf32, #gm>) {
  %e = tensor.empty() : !t
  %a = hivm.hir.load ins(%x : !gm) outs(%e : !t) -> !t
  %p = tensor.extract_slice %a[8] [8] [1] : !t to tensor<8xf32>
  // expected-remark @+1 {{this slice is not aligned to 32 bytes, so a scalar loop copies it}}
  %q = tensor.extract_slice %a[3] [8] [1] : !t to tensor<8xf32>
  %f = tensor.empty() : tensor<8xf32>
  %s = hivm.hir.vadd ins(%p, %q : tensor<8xf32>, tensor<8xf32>) outs(%f : tensor<8xf32>) -> tensor<8xf32>
  hivm.hir.store ins(%s : tensor<8xf32>) outs(%y : memref<8xf32, #gm>)
  return
}

// CHECK-LABEL: @a_slice_drops_the_axis_that_its_type_drops
// CHECK: memref.subview {{.*}} to memref<1x8xf32,
func.func @a_slice_drops_the_axis_that_its_type_drops(%i: index) -> f32 {
  %t = arith.constant dense<1.0> : tensor<2x8x2xf32>
  %s = tensor.extract_slice %t[0, 0, 0] [1, 8, 1] [1, 1, 1] : tensor<2x8x2xf32> to tensor<1x8xf32>
  %v = tensor.extract %s[%i, %i] : tensor<1x8xf32>
  return %v : f32
}

// CHECK-LABEL: @a_tensor_lives_on_through_its_buffer
// CHECK: hir.copy
// CHECK-NEXT: memref.store
func.func @a_tensor_lives_on_through_its_buffer(%x: !gm, %v: f32, %i: index) {
  %a = arith.constant dense<1.0> : !t
  %m = bufferization.to_buffer %a read_only : !t to memref<16xf32>
  %same = bufferization.to_tensor %m : memref<16xf32> to !t
  %b = tensor.insert %v into %a[%i] : !t
  hivm.hir.store ins(%same : !t) outs(%x : !gm)
  hivm.hir.store ins(%b : !t) outs(%x : !gm)
  return
}

// CHECK-LABEL: @a_slice_of_an_argument_is_stored_in_place
// CHECK: %[[HALF:.*]] = memref.subview
// CHECK-NEXT: hir.store {{.*}} outs(%[[HALF]] :
// CHECK-NEXT: return
func.func @a_slice_of_an_argument_is_stored_in_place(%y: !t, %i: index) -> !t {
  %a = arith.constant dense<1.0> : tensor<8xf32>
  %half = tensor.extract_slice %y[%i] [8] [1] : !t to tensor<8xf32>
  %stored = hivm.hir.store ins(%a : tensor<8xf32>) outs(%half : tensor<8xf32>) -> tensor<8xf32>
  %r = tensor.insert_slice %stored into %y[%i] [8] [1] : tensor<8xf32> into !t
  return %r : !t
}

// CHECK-LABEL: @spaces_follow_from_uses
// CHECK-SAME: memref<16x16xf16, #hivm.address_space<gm>>
// CHECK: memref.alloc() : memref<1x1x16x16xf16, #hivm.address_space<cbuf>>
// CHECK: memref.alloc() : memref<16x16xf16, #hivm.address_space<ub>>
func.func @spaces_follow_from_uses(%x: memref<16x16xf16>) {
  %a = memref.alloc() : memref<1x1x16x16xf16>
  hivm.hir.nd2nz ins(%x : memref<16x16xf16>) outs(%a : memref<1x1x16x16xf16>)
  %b = memref.alloc() : memref<16x16xf16>
  hivm.hir.load ins(%x : memref<16x16xf16>) outs(%b : memref<16x16xf16>)
  return
}

// CHECK-LABEL: @tensor_arguments_are_in_gm
// CHECK-SAME: %[[Y:[a-z0-9]+]]: memref<16xf32, #hivm.address_space<gm>>) {
// CHECK: hir.store {{.*}} outs(%[[Y]] :
func.func @tensor_arguments_are_in_gm(%x: !t, %y: !t) -> !t {
  %e = tensor.empty() : !t
  %a = hivm.hir.load ins(%x : !t) outs(%e : !t) -> !t
  %r = hivm.hir.store ins(%a : !t) outs(%y : !t) -> !t
  return %r : !t
}

// CHECK-LABEL: @a_carried_tile_is_updated_in_place
// CHECK:      hir.vbrc {{.*}} outs(%[[SUM:.*]] : memref
// CHECK-NEXT: scf.for
// CHECK-NEXT:   hir.vmul ins(%[[SUM]], {{.*}} outs(%[[SUM]] :
// CHECK-NEXT:   hir.vadd ins(%[[SUM]], {{.*}} outs(%[[SUM]] :
// CHECK:      hir.vbrc
// CHECK-NEXT: scf.for
func.func @a_carried_tile_is_updated_in_place(%x: !gm, %v: f32, %n: index) {
  %e = tensor.empty() : !t
  %fill = hivm.hir.vbrc ins(%v : f32) outs(%e : !t) -> !t
  %a = scf.for %i = %n to %n step %n iter_args(%sum = %fill) -> !t {
    %product = hivm.hir.vmul ins(%sum, %v : !t, f32) outs(%e : !t) -> !t
    %next = hivm.hir.vadd ins(%product, %v : !t, f32) outs(%e : !t) -> !t
    scf.yield %next : !t
  }
  %b = scf.for %i = %n to %n step %n iter_args(%sum = %fill) -> !t {
    %next = hivm.hir.vadd ins(%sum, %a : !t, !t) outs(%e : !t) -> !t
    scf.yield %next : !t
  }
  hivm.hir.store ins(%b : !t) outs(%x : !gm)
  return
}

!half = tensor<8xf32>

// CHECK-LABEL: @a_slice_is_computed_where_it_is_inserted
// CHECK-NOT: hir.copy
// CHECK:     hir.store
func.func @a_slice_is_computed_where_it_is_inserted(%x: !gm) {
  %e = tensor.empty() : !t
  %f = tensor.empty() : !half
  %a = hivm.hir.load ins(%x : !gm) outs(%e : !t) -> !t
  %part = tensor.extract_slice %a[8] [8] [1] : !t to !half
  %new = hivm.hir.vexp ins(%part : !half) outs(%f : !half) -> !half
  %b = tensor.insert_slice %new into %a[8] [8] [1] : !half into !t
  hivm.hir.store ins(%b : !t) outs(%x : !gm)
  return
}

// CHECK-LABEL: @but_not_while_the_old_slice_is_needed
// CHECK:     hir.vadd
// CHECK:     hir.copy
func.func @but_not_while_the_old_slice_is_needed(%x: !gm, %y: memref<8xf32, #gm>) {
  %e = tensor.empty() : !t
  %f = tensor.empty() : !half
  %a = hivm.hir.load ins(%x : !gm) outs(%e : !t) -> !t
  %part = tensor.extract_slice %a[8] [8] [1] : !t to !half
  %new = hivm.hir.vexp ins(%part : !half) outs(%f : !half) -> !half
  %both = hivm.hir.vadd ins(%part, %new : !half, !half) outs(%f : !half) -> !half
  %b = tensor.insert_slice %new into %a[8] [8] [1] : !half into !t
  hivm.hir.store ins(%b : !t) outs(%x : !gm)
  hivm.hir.store ins(%both : !half) outs(%y : memref<8xf32, #gm>)
  return
}
