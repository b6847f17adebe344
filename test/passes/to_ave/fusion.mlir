// RUN: tilenpu-opt %s --tile-keep-scalars-in-tiles --tile-legalize --convert-tile-to-hivm \
// RUN:   --convert-tile-to-ave --split-input-file --verify-diagnostics | FileCheck %s

!t = tensor<100xf32>
!h = tensor<100xf16>
module attributes {hacc.target = #hacc.target<"Ascend950">} {
  // CHECK-LABEL: func.func @chain_vf_0(
  // CHECK-SAME: hivm.vector_function
  // CHECK: %[[SCALE:.*]] = ave.hir.scalar_broadcast
  // CHECK: scf.for %[[I:.*]] = %{{.*}} to %c100 step %c64
  // CHECK-NEXT: %[[TAIL:.*]] = ave.hir.pltm %[[I]], %c100
  // CHECK-NEXT: %[[HALF:.*]] = ave.hir.vload <UNPK_B16>
  // CHECK-NEXT: %[[X:.*]] = ave.hir.vextf %[[HALF]]
  // CHECK-NEXT: %[[SUM:.*]] = ave.hir.vmula %[[X]], %[[X]], %[[SCALE]]
  // CHECK-NEXT: %[[EXP:.*]] = ave.hir.vexpdif %[[SUM]], %[[X]]
  // CHECK-NEXT: %[[LESS:.*]] = ave.hir.vcmp <LT> %[[X]]
  // CHECK-NEXT: %[[Y:.*]] = ave.hir.vsel %[[LESS]], %[[EXP]], %[[X]]
  // CHECK-NEXT: %[[NARROW:.*]] = ave.hir.vtruncf %[[Y]]
  // CHECK-NEXT: ave.hir.masked_store <PK_B32> %{{.*}}[%[[I]]], %[[TAIL]], %[[NARROW]]
  // CHECK: outlined.call @chain_vf_0 {{.*}} overwrites = [0, 1]
  func.func @chain(%half: !h, %s: f32) attributes {tile.kernel} {
    %scale = tensor.splat %s : !t
    %x = arith.extf %half : !h to !t
    %product = arith.mulf %x, %scale : !t
    %sum = arith.addf %product, %x : !t
    %difference = arith.subf %sum, %x : !t
    %exp = math.exp %difference : !t
    %less = arith.cmpf olt, %x, %scale : !t
    %y = arith.select %less, %exp, %x : tensor<100xi1>, !t
    %narrow = arith.truncf %y : !t to !h
    tile.print "" (%narrow : !h)
    return
  }
}

// -----

!t = tensor<256xf32>
module attributes {hacc.target = #hacc.target<"Ascend950">} {
  // CHECK-LABEL: func.func @a_total_stays_in_a_register_vf_0(
  // CHECK: %[[PARTS:.*]] = scf.for
  // CHECK: %[[TOTAL:.*]] = ave.hir.reduction <add>, %[[PARTS]]
  // CHECK-NOT: membar
  // CHECK: %[[EVERYWHERE:.*]] = ave.hir.vector_broadcast %[[TOTAL]]
  // CHECK: %[[ROOT:.*]] = ave.hir.vsqrt %[[EVERYWHERE]]
  // CHECK: scf.for
  // CHECK: ave.hir.vdiv %{{.*}}, %[[ROOT]]
  // CHECK-NOT: tensor.extract
  func.func @a_total_stays_in_a_register(%x: !t, %first: index) attributes {tile.kernel} {
    %totals = tile.reduce %x axis = 0 : !t -> tensor<1xf32> {
    ^bb0(%a: f32, %b: f32):
      %sum = arith.addf %a, %b : f32
      tile.yield %sum : f32
    }
    %total = tensor.extract %totals[%first] : tensor<1xf32>
    %root = math.sqrt %total : f32
    %all = tensor.splat %root : !t
    %y = arith.divf %x, %all : !t
    tile.print "" (%y : !t)
    return
  }
}

// -----

!t = tensor<8x64xf32>
module attributes {hacc.target = #hacc.target<"Ascend950">} {
  // CHECK-LABEL: func.func @row_totals_pass_a_barrier_vf_0(
  // CHECK: ave.hir.reduction <max>
  // CHECK: ave.hir.masked_store <ONEPT_B32> %[[MAXIMA:.*]][
  // CHECK: ave.hir.membar
  // CHECK: %[[ROW:.*]] = ave.hir.vload <NORM>
  // CHECK: scf.for
  // CHECK: %[[MAXIMUM:.*]] = ave.hir.vload <BRC_B32> %[[MAXIMA]][
  // CHECK: ave.hir.vsub %[[ROW]], %[[MAXIMUM]]
  func.func @row_totals_pass_a_barrier(%x: !t, %row: tensor<1x64xf32>) attributes {tile.kernel} {
    %maxima = tile.reduce %x axis = 1 : !t -> tensor<8x1xf32> {
    ^bb0(%a: f32, %b: f32):
      %most = arith.maximumf %a, %b : f32
      tile.yield %most : f32
    }
    %across = tile.broadcast %maxima : tensor<8x1xf32> -> !t
    %down = tile.broadcast %row : tensor<1x64xf32> -> !t
    %y = arith.subf %down, %across : !t
    tile.print "" (%y : !t)
    return
  }
}

// -----

module attributes {hacc.target = #hacc.target<"Ascend950">} {
  // CHECK-LABEL: func.func @a_transposition_is_a_gather_vf_0(
  // CHECK: %[[STEPS:.*]] = ave.hir.vmuls %{{.*}}, %c8_i32
  // CHECK: scf.for
  // CHECK: %[[PLACES:.*]] = ave.hir.vadds %[[STEPS]],
  // CHECK: ave.hir.vgather %{{.*}}[%c0] [%[[PLACES]]]
  // CHECK: ave.hir.masked_store {{.*}}ave.unaligned_ub_access
  // CHECK-NOT: overwrites
  func.func @a_transposition_is_a_gather(%x: tensor<5x8xi32>) attributes {tile.kernel} {
    %y = tile.transpose %x [1, 0] : tensor<5x8xi32> -> tensor<8x5xi32>
    tile.print "" (%y : tensor<8x5xi32>)
    return
  }
}

// -----

!t = tensor<64xi1>
module attributes {hacc.target = #hacc.target<"Ascend950">} {
  // CHECK-LABEL: func.func @a_carried_mask_is_bytes(
  // CHECK: scf.for {{.*}} -> (tensor<64xi8>)
  func.func @a_carried_mask_is_bytes(%n: index) attributes {tile.kernel} {
    %all = arith.constant dense<true> : !t
    %last = scf.for %i = %n to %n step %n iter_args(%mask = %all) -> !t {
      %flipped = arith.xori %mask, %all : !t
      scf.yield %flipped : !t
    }
    tile.print "" (%last : !t)
    return
  }
}

// -----

module attributes {hacc.target = #hacc.target<"Ascend950">} {
  // CHECK-LABEL: func.func @the_margin_is_filled_after_the_load(
  // CHECK: hivm.hir.load
  // CHECK: scf.if
  // CHECK: outlined.call @the_margin_is_filled_after_the_load_fill_0 ins(%{{.*}} : f32) updates(
  func.func @the_margin_is_filled_after_the_load(%x: memref<?xf32>, %n: index, %other: f32)
      attributes {tile.kernel} {
    %one = arith.constant 1 : index
    %t = tile.load %x[%n] strides[%one] upper[%n] other(%other : f32)
      : memref<?xf32> -> tensor<256xf32>
    // expected-remark @below {{this runs as a scalar loop: the vector unit has no 'math.atan'}}
    %y = math.atan %t : tensor<256xf32>
    tile.print "" (%y : tensor<256xf32>)
    return
  }
}

// -----

!t = tensor<64xf32>
module attributes {hacc.target = #hacc.target<"Ascend950">} {
  // CHECK-LABEL: func.func @a_running_total_never_reaches_the_scalar_unit(
  // CHECK-NOT: tensor.extract
  // CHECK: scf.for {{.*}} -> (tensor<1xf32>)
  // CHECK-NOT: tensor.extract
  // CHECK: hivm.hir.store
  func.func @a_running_total_never_reaches_the_scalar_unit(
      %x: !t, %out: memref<?xf32>, %n: index, %start: f32) attributes {tile.kernel} {
    %last = scf.for %i = %n to %n step %n iter_args(%so_far = %start) -> f32 {
      %totals = tile.reduce %x axis = 0 : !t -> tensor<1xf32> {
      ^bb0(%a: f32, %b: f32):
        %sum = arith.addf %a, %b : f32
        tile.yield %sum : f32
      }
      %total = tensor.extract %totals[%n] : tensor<1xf32>
      %next = arith.addf %so_far, %total : f32
      scf.yield %next : f32
    }
    memref.store %last, %out[%n] : memref<?xf32>
    return
  }
}

// -----

!t = tensor<4096xi32>
module attributes {hacc.target = #hacc.target<"Ascend950">} {
  // CHECK-LABEL: func.func @a_scan_doubles_its_distance_vf_0(
  // CHECK: ave.hir.vgather
  // CHECK: ave.hir.vxor
  // CHECK: scf.for %{{.*}} = %c0 to %c12 step %c1
  // CHECK: outlined.call @a_scan_doubles_its_distance_vf_0
  func.func @a_scan_doubles_its_distance(%x: !t) attributes {tile.kernel} {
    %y = tile.scan %x axis = 0 : !t -> !t {
    ^bb0(%a: i32, %b: i32):
      %either = arith.xori %a, %b : i32
      tile.yield %either : i32
    }
    tile.print "" (%y : !t)
    return
  }
}

// -----

!t = tensor<64xi32>
!m = tensor<64xi1>
module attributes {hacc.target = #hacc.target<"Ascend950">} {
  // With the mask of all lanes, eight comparisons would need nine mask registers.
  // CHECK-LABEL: func.func @too_many_masks(
  // CHECK: outlined.call @too_many_masks_vf_0
  // CHECK: outlined.call @too_many_masks_vf_1
  func.func @too_many_masks(%x: !t, %y0: !t) attributes {tile.kernel} {
    %m0 = arith.cmpi slt, %x, %y0 : !t
    %m1 = arith.cmpi sle, %x, %y0 : !t
    %m2 = arith.cmpi sgt, %x, %y0 : !t
    %m3 = arith.cmpi sge, %x, %y0 : !t
    %m4 = arith.cmpi ult, %x, %y0 : !t
    %m5 = arith.cmpi ule, %x, %y0 : !t
    %m6 = arith.cmpi ugt, %x, %y0 : !t
    %m7 = arith.cmpi uge, %x, %y0 : !t
    %y1 = arith.addi %x, %y0 : !t
    %y2 = arith.select %m0, %x, %y1 : !m, !t
    %y3 = arith.select %m1, %x, %y2 : !m, !t
    %y4 = arith.select %m2, %x, %y3 : !m, !t
    %y5 = arith.select %m3, %x, %y4 : !m, !t
    %y6 = arith.select %m4, %x, %y5 : !m, !t
    %y7 = arith.select %m5, %x, %y6 : !m, !t
    %y8 = arith.select %m6, %x, %y7 : !m, !t
    %y9 = arith.select %m7, %x, %y8 : !m, !t
    tile.print "" (%y9 : !t)
    return
  }
}
