// RUN: tilenpu-opt %s --hivm-lock-atomics | FileCheck %s --check-prefix=LOCK
// RUN: tilenpu-opt %s --hivm-store-scalars-by-dma | FileCheck %s --check-prefix=STORE
// RUN: tilenpu-opt %s --hivm-invalidate-scalar-cache | FileCheck %s --check-prefix=LOAD
// RUN: tilenpu-opt %s --hivm-init-entry-kernel | FileCheck %s --check-prefix=INIT

!gm = memref<?xi32, #hivm.address_space<gm>>

// INIT: func_dyn_memref_args = dense<[true, true, false]>
// INIT-NEXT: hivm.hir.set_mask_norm

// LOAD: func.func @kernel
// LOAD-NEXT: memref.load
// LOAD-NEXT: hivm.hir.dcci
// LOAD-NEXT: memref.load

// STORE: memref.store %{{.*}}, %[[UB:.*]][%{{.*}}] : memref<1xi32, #hivm.address_space<ub>>
// STORE-NEXT: hivm.hir.store ins(%[[UB]] :

// With no limit on its blocks, the kernel takes the vendor's lock.
// LOCK: hivm.hir.sync_block_lock
// LOCK: hivm.hir.load
// LOCK: arith.maxui
// LOCK: hivm.hir.store
// LOCK: hivm.hir.sync_block_unlock
func.func @kernel(%read: !gm, %written: !gm, %i: index) {
  %a = memref.load %read[%i] : !gm
  %b = memref.load %written[%i] : !gm
  memref.store %a, %written[%i] : !gm
  %old = memref.atomic_rmw maxu %b, %written[%i] : (i32, !gm) -> i32
  return
}
