// RUN: tilenpu-opt %s --split-input-file --hivm-verify-target --verify-diagnostics | FileCheck %s

// CHECK: tilenpu.level = "hivm"
// CHECK: func.func @finished
module attributes {tilenpu.level = "unfinished-hivm"} {
  func.func @finished(%x: memref<8xf32, #hivm.address_space<gm>>) {
    return
  }
}

// -----

func.func @unplanned() {
  // expected-error @below {{'memref.alloc' does not belong in finished HIVM}}
  %a = memref.alloc() : memref<8xf32, #hivm.address_space<ub>>
  return
}

// -----

func.func @of_another_dialect(%i: index) {
  // expected-error @below {{'index.add' does not belong in finished HIVM}}
  %a = index.add %i, %i
  return
}

// -----

// expected-error @below {{a kernel returns nothing}}
func.func @returns(%i: i32) -> i32 {
  return %i : i32
}

// -----

module attributes {hacc.target = #hacc.target<"Ascend910B1">} {
  func.func @direct_path(%at: i64) {
    %ub = hivm.hir.pointer_cast(%at) : memref<16xf16, #hivm.address_space<ub>>
    %l1 = hivm.hir.pointer_cast(%at) : memref<16xf16, #hivm.address_space<cbuf>>
    // expected-error @below {{Ascend910B1 has no path from UB to L1}}
    hivm.hir.copy ins(%ub : memref<16xf16, #hivm.address_space<ub>>) outs(%l1 : memref<16xf16, #hivm.address_space<cbuf>>)
    return
  }
}
