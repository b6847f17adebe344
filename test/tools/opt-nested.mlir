// As in mlir-opt, a nested pass is printed with each op that it runs on, and only if that changed.
// RUN: tilenpu-opt %s -pass-pipeline='builtin.module(func.func(cse,hivm-graph-sync-solver))' \
// RUN:   -mlir-print-ir-before=cse -mlir-print-ir-after=cse -mlir-print-ir-after-change \
// RUN:   -mlir-disable-threading -verify-each=false -dump-pass-pipeline -o %t 2>&1 | FileCheck %s

// CHECK:      builtin.module(func.func(cse),hivm-inject-sync)
// CHECK:      IR Dump Before cse
// CHECK-NEXT: func.func @dead
// CHECK:      IR Dump Before cse
// CHECK-NEXT: func.func @empty
// CHECK:      IR Dump After cse
// CHECK-NEXT: func.func @dead
// CHECK-NOT:  IR Dump

// RUN: tilenpu-opt %s -pass-pipeline='builtin.module(func.func(cse))' -mlir-print-ir-module-scope \
// RUN:   -mlir-print-ir-after=cse,sce -o %t 2>&1 | FileCheck %s --check-prefix=MODULE

// MODULE:      IR Dump After cse
// MODULE-NEXT: module
// MODULE:      warning: no IR was printed after 'sce'

func.func @dead() {
  %0 = arith.constant 0 : i32
  return
}

func.func @empty() {
  return
}
