// DEFINE: %{opt} = tilenpu-opt --load-pass-plugin=%S/Inputs/plugin.py

// Our passes and MLIR's run in the order given, with one dash or two.
// RUN: %{opt} %s --test-tag=label=a -cse -test-tag="label=b max-size=-3 eager mood=very-loud" \
// RUN:   | FileCheck %s
// RUN: %{opt} -o %t < %s \
// RUN:   -pass-pipeline='builtin.module(test-tag{label=a}, func.func(cse,canonicalize), test-tag{label=b max-size=-3 eager=true mood=very-loud})'
// RUN: FileCheck %s < %t

// CHECK: test.a = "4 ops 1 False CALM", test.b = "3 ops -3 True VERY_LOUD"

// RUN: %{opt} %s --test-tag --cse --cse --mlir-print-ir-after-all --mlir-print-ir-after-change \
// RUN:   --mlir-print-ir-before=test-tag --mlir-timing -o %t 2>&1 | FileCheck %s --check-prefix=DUMP

// DUMP:      IR Dump Before test-tag
// DUMP-NEXT: module {
// DUMP:      IR Dump After test-tag
// DUMP-NEXT: test.tag
// DUMP:      IR Dump After cse
// DUMP-NOT:  IR Dump
// DUMP:      Execution time report
// DUMP:      %) test-tag
// DUMP-NEXT: %) cse

// RUN: tilenpu-opt %s --mlir-print-op-generic --mlir-print-debuginfo \
// RUN:   | FileCheck %s --check-prefix=GENERIC

// GENERIC: "arith.muli"
// GENERIC: opt-pipeline.mlir":{{[0-9]+}}:8

// RUN: %{opt} --help | FileCheck %s --check-prefix=HELP

// HELP:      --split-input-file
// HELP:      --test-tag
// HELP-NEXT: Records its options, and how many ops it saw.
// HELP:      max-size=<int>: a number (default: 1)
// HELP:      mood=<calm|very-loud>: a choice (default: calm)

func.func @twice(%x: i32) -> i32 {
  %0 = arith.muli %x, %x : i32
  %1 = arith.muli %x, %x : i32
  %2 = arith.addi %0, %1 : i32
  return %2 : i32
}
