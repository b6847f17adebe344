// RUN: tilenpu-opt %s --split-input-file | FileCheck %s

// As in mlir-opt, a comment may follow the marker: it does in the headings of IR dumps.
// CHECK: @same()
func.func private @same()
// -----// IR Dump After a pass //----- //
// CHECK: @same(i32)
func.func private @same(i32)
