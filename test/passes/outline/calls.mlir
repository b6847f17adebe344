// RUN: tilenpu-opt %s --split-input-file --verify-diagnostics --hivm-raise-calls --hivm-bufferize \
// RUN:   --hivm-plan-memory --hivm-inject-sync --hivm-lower-outlined-calls --canonicalize \
// RUN:   | FileCheck %s

#gm = #hivm.address_space<gm>
!gm = memref<64xf32, #gm>
!ub = memref<64xf32, #hivm.address_space<ub>>
!t = tensor<64xf32>

// CHECK-NOT: @never_called
func.func @never_called() attributes {outlined.function} { return }
func.func @f(%x: !ub, %first: !ub, %second: !ub) attributes {outlined.function} { return }

// CHECK-LABEL: @only_the_paired_output_is_in_place
// CHECK-DAG: %[[ZERO:.*]] = arith.constant 0 : i64
// CHECK: %[[X:.*]] = hivm.hir.pointer_cast(%[[ZERO]])
// CHECK: %[[FIRST:.*]] = hivm.hir.pointer_cast(%c256_i64)
// CHECK: %[[SECOND:.*]] = hivm.hir.pointer_cast(%[[ZERO]])
// CHECK: wait_flag[<PIPE_MTE2>, <PIPE_V>
// CHECK: call @f(%[[X]], %[[FIRST]], %[[SECOND]]) {hivm.vector_function}
// CHECK: set_flag[<PIPE_V>, <PIPE_MTE3>
func.func @only_the_paired_output_is_in_place(%memory: !gm) {
  %e = tensor.empty() : !t
  %x = hivm.hir.load ins(%memory : !gm) outs(%e : !t) -> !t
  %a, %b = outlined.call @f ins(%x : !t) outs(%e, %e : !t, !t) overwrites = [1, 0]
    {hivm.vector_function} -> !t, !t
  hivm.hir.store ins(%a : !t) outs(%memory : !gm)
  hivm.hir.store ins(%b : !t) outs(%memory : !gm)
  return
}

// -----

!gm = memref<64xf32, #hivm.address_space<gm>>
!t = tensor<64xf32>

func.func @scatter(%memory: !gm) attributes {outlined.function} { return }

// CHECK-LABEL: @a_load_waits_for_a_call_that_writes_gm
// CHECK: call @scatter
// CHECK: wait_flag[<PIPE_V>, <PIPE_MTE2>
// CHECK: hir.load
func.func @a_load_waits_for_a_call_that_writes_gm(%memory: !gm, %out: !gm) {
  outlined.call @scatter updates(%memory : !gm)
  %e = tensor.empty() : !t
  %x = hivm.hir.load ins(%memory : !gm) outs(%e : !t) -> !t
  hivm.hir.store ins(%x : !t) outs(%out : !gm)
  return
}

// -----

func.func @a_pair_names_two_operands(%x: tensor<64xf32>) {
  // expected-error @below {{'overwrites' must list pairs}}
  %y = outlined.call @f ins(%x : tensor<64xf32>) outs(%x : tensor<64xf32>) overwrites = [0, 1]
    -> tensor<64xf32>
  return
}

// -----

!gm = memref<64xf32, #hivm.address_space<gm>>
!ub = memref<64xf32, #hivm.address_space<ub>>

func.func @by_hand(%scale: f32, %tile: !ub) attributes {hivm.vector_function} { return }

// CHECK-LABEL: @a_plain_call_may_read_and_write
// CHECK: wait_flag[<PIPE_MTE2>, <PIPE_V>
// CHECK-NEXT: call @by_hand
// CHECK: wait_flag[<PIPE_V>, <PIPE_MTE3>
func.func @a_plain_call_may_read_and_write(%memory: !gm, %scale: f32) {
  %tile = memref.alloc() : !ub
  hivm.hir.load ins(%memory : !gm) outs(%tile : !ub)
  func.call @by_hand(%scale, %tile) {hivm.vector_function} : (f32, !ub) -> ()
  hivm.hir.store ins(%tile : !ub) outs(%memory : !gm)
  return
}
