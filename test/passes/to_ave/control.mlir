// RUN: tilenpu-opt %s --split-input-file --hivm-set-control-bits | FileCheck %s

module attributes {hacc.target = #hacc.target<"Ascend950">} {
  // CHECK-LABEL: func.func @vector_function
  // CHECK-NEXT: return
  func.func @vector_function() attributes {hivm.vector_function} {
    return
  }
  // CHECK-LABEL: func.func @kernel
  // CHECK-NEXT: set_ctrl false at ctrl[60]
  // CHECK-NEXT: set_ctrl true at ctrl[48]
  // CHECK-NEXT: call @vector_function
  // CHECK-NEXT: set_ctrl true at ctrl[60]
  // CHECK-NEXT: return
  func.func @kernel() attributes {hacc.entry} {
    func.call @vector_function() : () -> ()
    return
  }
  // CHECK-LABEL: func.func @has_chosen
  // CHECK-NEXT: set_ctrl true at ctrl[59]
  // CHECK-NEXT: return
  func.func @has_chosen() attributes {hacc.entry} {
    hivm.hir.set_ctrl true at ctrl[59]
    return
  }
}

// -----

module attributes {hacc.target = #hacc.target<"Ascend910B1">} {
  // CHECK-LABEL: func.func @no_registers
  // CHECK-NEXT: return
  func.func @no_registers() attributes {hacc.entry} {
    return
  }
}
