// RUN: tilenpu-opt %s --hivm-pipeline-cores --split-input-file | FileCheck %s

!gm = memref<16x16xf32, #hivm.address_space<gm>>
!ub = memref<16x16xf32, #hivm.address_space<ub>>
!l1 = memref<2x1x16x8xf32, #hivm.address_space<cbuf>>
!l0c = memref<1x1x16x16xf32, #hivm.address_space<cc>>

// The vector core feeds the cube, and then waits for it.
// CHECK-LABEL: @there_and_back
// CHECK: %[[IN0:.*]] = memref_ext.alloc_workspace
// CHECK: %[[IN1:.*]] = memref_ext.alloc_workspace
// CHECK: %[[OUT0:.*]] = memref_ext.alloc_workspace
// CHECK: %[[OUT1:.*]] = memref_ext.alloc_workspace
// CHECK: scf.for
// CHECK: scf.if
// CHECK: %[[PRODUCT:.*]] = arith.select %{{.*}}, %[[OUT1]], %[[OUT0]] {tilenpu.alternates}
// CHECK: hivm.hir.load ins(%[[PRODUCT]]
// CHECK: hivm.hir.vadd
// CHECK: scf.if
// CHECK: arith.select %{{.*}}, %[[IN0]], %[[IN1]]
// CHECK: arith.select %{{.*}}, %[[OUT0]], %[[OUT1]]
// CHECK: hivm.hir.mmadL1
// CHECK: scf.if
// CHECK: %[[FACTOR:.*]] = arith.select %{{.*}}, %[[IN1]], %[[IN0]]
// CHECK: hivm.hir.store {{.*}} outs(%[[FACTOR]]
// CHECK: {tilenpu.skewed}
func.func @there_and_back(%x: !gm, %n: index) attributes {hivm.func_core_type = #hivm.func_core_type<MIX>} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c16 = arith.constant 16 : index
  %true = arith.constant true
  %total = memref.alloc() : !ub
  scf.for %i = %c0 to %n step %c1 {
    %in = memref_ext.alloc_workspace() : !gm
    %out = memref_ext.alloc_workspace() : !gm
    %t = memref.alloc() : !ub
    hivm.hir.load ins(%x : !gm) outs(%t : !ub)
    hivm.hir.store ins(%t : !ub) outs(%in : !gm)
    %a = memref.alloc() : !l1
    %c = memref.alloc() : !l0c
    hivm.hir.nd2nz {dst_continuous} ins(%in : !gm) outs(%a : !l1)
    hivm.hir.mmadL1 ins(%a, %a, %true, %c16, %c16, %c16 : !l1, !l1, i1, index, index, index) outs(%c : !l0c)
    hivm.hir.fixpipe {enable_nz2nd} ins(%c : !l0c) outs(%out : !gm)
    %p = memref.alloc() : !ub
    hivm.hir.load ins(%out : !gm) outs(%p : !ub)
    hivm.hir.vadd ins(%total, %p : !ub, !ub) outs(%total : !ub)
  }
  return
}

// -----

!gm = memref<16x16xf32, #hivm.address_space<gm>>
!ub = memref<16x16xf32, #hivm.address_space<ub>>
!l1 = memref<2x1x16x8xf32, #hivm.address_space<cbuf>>
!l0c = memref<1x1x16x16xf32, #hivm.address_space<cc>>

// Each product is of the one before.
// CHECK-LABEL: @recurrence
// CHECK-NOT: scf.if
// CHECK-NOT: tilenpu.skewed
func.func @recurrence(%n: index) attributes {hivm.func_core_type = #hivm.func_core_type<MIX>} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c16 = arith.constant 16 : index
  %true = arith.constant true
  %state = memref.alloc() : !ub
  scf.for %i = %c0 to %n step %c1 {
    %in = memref_ext.alloc_workspace() : !gm
    %out = memref_ext.alloc_workspace() : !gm
    hivm.hir.store ins(%state : !ub) outs(%in : !gm)
    %a = memref.alloc() : !l1
    %c = memref.alloc() : !l0c
    hivm.hir.nd2nz {dst_continuous} ins(%in : !gm) outs(%a : !l1)
    hivm.hir.mmadL1 ins(%a, %a, %true, %c16, %c16, %c16 : !l1, !l1, i1, index, index, index) outs(%c : !l0c)
    hivm.hir.fixpipe {enable_nz2nd} ins(%c : !l0c) outs(%out : !gm)
    hivm.hir.load ins(%out : !gm) outs(%state : !ub)
  }
  return
}

// -----

!gm = memref<16x16xf32, #hivm.address_space<gm>>
!ub = memref<16x16xf32, #hivm.address_space<ub>>
!l1 = memref<2x1x16x8xf32, #hivm.address_space<cbuf>>
!l0c = memref<1x1x16x16xf32, #hivm.address_space<cc>>

// What a loop works on is loaded a stage early, as soon as the loop has freed its buffer.
// CHECK-LABEL: @early_loads
// CHECK:      hir.vexp ins(%[[A:[a-z_0-9]*]] :
// CHECK:      scf.if
// CHECK:        hir.load {{.*}} outs(%[[A]] :
// CHECK:      scf.if
// CHECK:        hir.vln ins(%[[B:[a-z_0-9]*]] :
// CHECK:      scf.if
// CHECK:        hir.load {{.*}} outs(%[[B]] :
func.func @early_loads(%x: !gm, %n: index) attributes {hivm.func_core_type = #hivm.func_core_type<MIX>} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c16 = arith.constant 16 : index
  %true = arith.constant true
  scf.for %i = %c0 to %n step %c1 {
    %scores = memref_ext.alloc_workspace() : !gm
    %weights = memref_ext.alloc_workspace() : !gm
    %l1 = memref.alloc() : !l1
    %c = memref.alloc() : !l0c
    hivm.hir.nd2nz {dst_continuous} ins(%x : !gm) outs(%l1 : !l1)
    hivm.hir.mmadL1 ins(%l1, %l1, %true, %c16, %c16, %c16 : !l1, !l1, i1, index, index, index) outs(%c : !l0c)
    hivm.hir.fixpipe {enable_nz2nd} ins(%c : !l0c) outs(%scores : !gm)
    %a = memref.alloc() : !ub
    %b = memref.alloc() : !ub
    %t = memref.alloc() : !ub
    hivm.hir.load ins(%scores : !gm) outs(%a : !ub)
    hivm.hir.load ins(%scores : !gm) outs(%b : !ub)
    scf.for %j = %c0 to %n step %c1 {
      hivm.hir.vexp ins(%a : !ub) outs(%t : !ub)
    }
    scf.for %j = %c0 to %n step %c1 {
      hivm.hir.vln ins(%b : !ub) outs(%t : !ub)
    }
    hivm.hir.store ins(%t : !ub) outs(%weights : !gm)
    %next = memref.alloc() : !l1
    hivm.hir.nd2nz {dst_continuous} ins(%weights : !gm) outs(%next : !l1)
  }
  return
}

// -----

!gm = memref<16x16xf32, #hivm.address_space<gm>>
!ub = memref<16x16xf32, #hivm.address_space<ub>>
!l1 = memref<2x1x16x8xf32, #hivm.address_space<cbuf>>
!l0c = memref<1x1x16x16xf32, #hivm.address_space<cc>>

// A first loop counts the steps, and runs the programs that have none. The second has all steps.
// CHECK-LABEL: @across_programs
// CHECK: scf.for
// CHECK: scf.if
// CHECK: hivm.hir.vbrc
// CHECK: hivm.hir.store
// CHECK: {tilenpu.program_loop}
// CHECK: scf.for
// CHECK: annotation.mark %{{.*}} {tilenpu.of_program}
// CHECK: scf.if
// CHECK: hivm.hir.vbrc
// CHECK: hivm.hir.vadd
// CHECK: scf.if
// CHECK: hivm.hir.store
// CHECK: hivm.hir.mmadL1
// CHECK: {tilenpu.skewed}
// CHECK-NEXT: return
func.func @across_programs(%x: !gm, %y: !gm, %n: index) attributes {hivm.func_core_type = #hivm.func_core_type<MIX>} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c16 = arith.constant 16 : index
  %true = arith.constant true
  %zero = arith.constant 0.0 : f32
  scf.for %program = %c0 to %n step %c1 {
    %total = memref.alloc() : !ub
    hivm.hir.vbrc ins(%zero : f32) outs(%total : !ub)
    scf.for %i = %c0 to %program step %c1 {
      %in = memref_ext.alloc_workspace() : !gm
      %out = memref_ext.alloc_workspace() : !gm
      %t = memref.alloc() : !ub
      hivm.hir.load ins(%x : !gm) outs(%t : !ub)
      hivm.hir.store ins(%t : !ub) outs(%in : !gm)
      %a = memref.alloc() : !l1
      %c = memref.alloc() : !l0c
      hivm.hir.nd2nz {dst_continuous} ins(%in : !gm) outs(%a : !l1)
      hivm.hir.mmadL1 ins(%a, %a, %true, %c16, %c16, %c16 : !l1, !l1, i1, index, index, index) outs(%c : !l0c)
      hivm.hir.fixpipe {enable_nz2nd} ins(%c : !l0c) outs(%out : !gm)
      %p = memref.alloc() : !ub
      hivm.hir.load ins(%out : !gm) outs(%p : !ub)
      hivm.hir.vadd ins(%total, %p : !ub, !ub) outs(%total : !ub)
    }
    hivm.hir.store ins(%total : !ub) outs(%y : !gm)
  } {tilenpu.program_loop}
  return
}
