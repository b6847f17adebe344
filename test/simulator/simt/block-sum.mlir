// RUN: tilenpu-run %s --check --print 1 100xf32=arange 1xf32 100 | FileCheck %s
// RUN: sed /sync_threads$/d %s > %t.mlir
// RUN: not tilenpu-run %t.mlir --check 100xf32=arange 1xf32 100 2>&1 | FileCheck %s --check-prefix=RACE

// CHECK: arg1: 1xf32 = [4950]
// RACE: error: race {{.*}} read after write of bytes [4, 8) of UB: 'memref.load' in thread 0
// RACE: note: nothing orders it after the write by 'memref.store' in thread 32

!gm = memref<?xf32, #hivm.address_space<gm>>
!shared = memref<4xf32, #hivm.address_space<ub>>

module attributes {hacc.target = #hacc.target<"Ascend950PR_9589">} {
  func.func private @sum(%x: !gm, %out: !gm, %n: index, %partial: !shared) attributes {
      hivm.vf_mode = #hivm.vf_mode<SIMT>, nvvm.reqntid = array<i32: 128>} {
    %zero = arith.constant 0.0 : f32
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c4 = arith.constant 4 : index
    %c32 = arith.constant 32 : index
    %c128 = arith.constant 128 : index
    %id = ascend_dpx.thread_id_x
    %thread = arith.index_cast %id : i32 to index
    %own = scf.for %i = %thread to %n step %c128 iter_args(%sum = %zero) -> f32 {
      %element = memref.load %x[%i] : !gm
      %next = arith.addf %sum, %element : f32
      scf.yield %next : f32
    }
    %of_warp = ascend_dpx.reduce.add %own : (f32) -> f32
    %warp = arith.divui %thread, %c32 : index
    %lane = arith.remui %thread, %c32 : index
    %leads_warp = arith.cmpi eq, %lane, %c0 : index
    scf.if %leads_warp {
      memref.store %of_warp, %partial[%warp] : !shared
    }
    ascend_dpx.sync_threads
    %leads_block = arith.cmpi eq, %thread, %c0 : index
    scf.if %leads_block {
      %total = scf.for %i = %c0 to %c4 step %c1 iter_args(%sum = %zero) -> f32 {
        %element = memref.load %partial[%i] : !shared
        %next = arith.addf %sum, %element : f32
        scf.yield %next : f32
      }
      memref.store %total, %out[%c0] : !gm
    }
    return
  }

  func.func @kernel(%x: !gm, %out: !gm, %n: index) attributes {hacc.entry} {
    %address = arith.constant 0 : i64
    %partial = hivm.hir.pointer_cast(%address) : !shared
    call @sum(%x, %out, %n, %partial) : (!gm, !gm, index, !shared) -> ()
    return
  }
}
