// RUN: not tilenpu-opt %s --load-pass-plugin=%S/Inputs/plugin.py --test-complain \
// RUN:   --verify-diagnostics -o %t 2>&1 | FileCheck %s

// The text, the line and the severity must all match.
// CHECK: :14:8: error: unexpected remark: adds 2 numbers
// CHECK: :16:8: error: unexpected remark: adds 2 numbers
// CHECK: :18:8: error: unexpected remark: adds 2 numbers
// CHECK: :13:6: error: expected remark "subtracts" was not produced
// CHECK: :15:6: error: expected remark "adds" was not produced
// CHECK: :17:6: error: expected warning "adds" was not produced

func.func @f(%x: i32) {
  // expected-remark@+1 {{subtracts}}
  %0 = arith.addi %x, %x : i32
  // expected-remark {{adds}}
  %1 = arith.addi %x, %x : i32
  // expected-warning@+1 {{adds}}
  %2 = arith.addi %x, %x : i32
  return
}
