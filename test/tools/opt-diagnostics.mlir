// DEFINE: %{opt} = tilenpu-opt --load-pass-plugin=%S/Inputs/plugin.py --test-complain --split-input-file
// RUN: %{opt} %s --verify-diagnostics | FileCheck %s
// RUN: not %{opt} %s -o %t 2>&1 | FileCheck %s --check-prefix=SHOWN --strict-whitespace

// CHECK: func.func @remarks
func.func @remarks(%x: i32) {
  // expected-remark@+1 {{adds 2}}
  %0 = arith.addi %x, %x : i32
  %1 = arith.addi %x, %x : i32 // expected-remark-re {{adds {{[0-9]+}} numbers}}
  %2 = arith.addi %x, %x : i32
  // expected-remark@above {{adds}}
  return
}
// SHOWN:      opt-diagnostics.mlir:8:8: remark: adds 2 numbers
// SHOWN-NEXT: {{^}}  %0 = arith.addi %x, %x : i32
// SHOWN-NEXT: {{^}}       ^

// -----

// A part that fails prints nothing, keeps its line numbers, and does not stop the next.
// CHECK-NOT: @error_with_note
func.func @error_with_note(%x: i32) {
  // expected-note@below {{the divisor}}
  %c = arith.constant 2 : i32
  // expected-error@below {{divides}}
  %0 = arith.divsi %x, %c : i32
  return
}
// SHOWN: opt-diagnostics.mlir:26:8: error: divides
// SHOWN: opt-diagnostics.mlir:24:8: note: the divisor

// -----

func.func @malformed() {
  // expected-error@+1 {{undeclared SSA value}}
  return %missing : i32
}
// SHOWN: opt-diagnostics.mlir:36:10: error: use of undeclared SSA value

// -----

// CHECK: func.func @last
func.func @last() {
  return
}
