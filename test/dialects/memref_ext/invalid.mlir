// RUN: tilenpu-opt %s --split-input-file --verify-diagnostics

func.func @missing_size() {
  // expected-error @+1 {{needs 1 dynamic sizes, but has 0}}
  %0 = memref_ext.alloc_workspace() : memref<?xf32>
  return
}

// -----

func.func @not_a_memref() {
  // expected-error @+1 {{'result' must be a ranked memref, but has type tensor<8xf32>}}
  %0 = memref_ext.alloc_workspace() : tensor<8xf32>
  return
}
