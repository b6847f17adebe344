// RUN: tilenpu-opt %s --split-input-file --hivm-lower-simt-launches -o %t.mlir 2>&1 | FileCheck %s --check-prefix=REMARK
// RUN: FileCheck %s < %t.mlir
// RUN: tilenpu-opt %t.mlir --split-input-file --hivm-raise-calls | FileCheck %s --check-prefix=RAISED

!gm = memref<?xf16, #hivm.address_space<gm>>
!ub = memref<4x8xi32, strided<[?, 1], offset: ?>, #hivm.address_space<ub>>
module attributes {hacc.target = #hacc.target<"Ascend950">} {
  // CHECK-LABEL: llvm.func @threads(
  // CHECK-SAME: %[[X:.*]]: !llvm.ptr<1>, %{{.*}}: i64, %[[T:.*]]: !llvm.ptr<6>, %{{.*}}: i64, %{{.*}}: i64)
  // CHECK-SAME: hivm_regbaseintrins.cconv = #hivm_regbaseintrins.simt_entry<64>
  // CHECK: %[[P:.*]] = llvm.getelementptr %[[X]]{{.*}}, f16
  // CHECK: ascend_dpx.load %[[P]]
  // CHECK: ascend_dpx.erf %{{.*}} : (f32) -> f32
  // CHECK: ascend_dpx.store
  // CHECK: llvm.getelementptr %[[T]]{{.*}}, i32
  // CHECK: ascend_dpx.atomic_umax
  // CHECK: ascend_dpx.atomic_cas
  // CHECK-NEXT: llvm.return
  func.func @threads(%x: !gm, %i: index, %t: !ub)
      attributes {hivm.vf_mode = #hivm.vf_mode<SIMT>, nvvm.reqntid = array<i32: 32, 2>} {
    %id = ascend_dpx.thread_id_x
    %0 = memref.load %x[%i] : !gm
    %1 = math.erf %0 : f16
    memref.store %1, %x[%i] : !gm
    %2 = memref.atomic_rmw maxu %id, %t[%i, %i] : (i32, !ub) -> i32
    %3 = memref.generic_atomic_rmw %t[%i, %i] : !ub {
    ^bb0(%old: i32):
      %same = arith.cmpi eq, %old, %2 : i32
      %new = arith.select %same, %id, %old : i32
      memref.atomic_yield %new : i32
    }
    return
  }
  // CHECK-LABEL: func.func @kernel(
  // CHECK-SAME: hivm.vf_mode = #hivm.vf_mode<MIX>
  // CHECK: memref.extract_strided_metadata
  // CHECK: launch_func @threads threads in (%c32_i64, %c2_i64, %c1_i64) args(
  // RAISED-LABEL: func.func @threads({{.*}}memref<?xf16
  // RAISED-SAME: hivm.vf_mode = #hivm.vf_mode<SIMT>
  // RAISED: outlined.call @threads updates(
  func.func @kernel(%x: !gm, %i: index, %t: !ub) attributes {hacc.entry} {
    func.call @threads(%x, %i, %t) : (!gm, index, !ub) -> ()
    return
  }
  // CHECK-LABEL: func.func @no_threads(
  // CHECK-SAME: hivm.vf_mode = #hivm.vf_mode<SIMD>
  func.func @no_threads() attributes {hacc.entry} {
    return
  }
}

// -----

!gm = memref<?xf32, #hivm.address_space<gm>>
module attributes {hacc.target = #hacc.target<"Ascend950">} {
  // CHECK-LABEL: func.func @chooses(
  func.func @chooses(%x: !gm, %y: !gm, %which: i1) attributes {hivm.vf_mode = #hivm.vf_mode<SIMT>} {
    // REMARK: remark: this needs a memref
    // REMARK-NEXT: arith.select
    %chosen = arith.select %which, %x, %y : !gm
    return
  }
  // CHECK: call @chooses(
  func.func @calls(%x: !gm, %which: i1) attributes {hacc.entry} {
    func.call @chooses(%x, %x, %which) : (!gm, !gm, i1) -> ()
    return
  }
}
