// RUN: tilenpu-opt %s --split-input-file --verify-diagnostics

func.func @too_wide(%x: vector<128xf32>, %m: vector<64xi1>) {
  // expected-error @+1 {{'src' must be a vector that fits a register}}
  %0 = ave.hir.vexp %x, %m : vector<128xf32>, vector<64xi1>
  return
}

// -----

func.func @illegal_element_type(%x: vector<64xi32>, %m: vector<64xi1>) {
  // expected-error @+1 {{does not take i32 for 'res', only f16, f32}}
  %0 = ave.hir.vexp %x, %m : vector<64xi32>, vector<64xi1>
  return
}

// -----

func.func @other_scalar(%x: vector<64xf32>, %s: f16, %m: vector<64xi1>) {
  // expected-error @+1 {{needs a scalar of f32, but has f16}}
  %0 = ave.hir.vadds %x, %s, %m : vector<64xf32>, f16, vector<64xi1>
  return
}

// -----

func.func @no_such_conversion(%x: vector<64xi32>, %m: vector<64xi1>) {
  // expected-error @+1 {{cannot convert i32 to f16}}
  %0 = ave.hir.vsitofp %x, %m : vector<64xi32>, vector<64xi1>, vector<64xf16>
  return
}

// -----

func.func @missing_part(%x: vector<64xi32>, %m: vector<64xi1>) {
  // expected-error @+1 {{needs 'part' from i32 to i16}}
  %0 = ave.hir.vtrunci %x, false, %m : vector<64xi32>, vector<64xi16>, vector<64xi1>
  return
}

// -----

func.func @needless_part(%x: vector<64xi32>, %m: vector<64xi1>) {
  // expected-error @+1 {{takes no 'part' from i32 to i8}}
  %0 = ave.hir.vtrunci %x, false, %m {part = #ave.vcvt_part_type<part_odd>} : vector<64xi32>, vector<64xi8>, vector<64xi1>
  return
}

// -----

func.func @bitwise_reduction_of_floats(%x: vector<64xf32>, %m: vector<64xi1>) {
  // expected-error @+1 {{does not take f32 for 'src'}}
  %0 = ave.hir.reduction <xori>, %x, %m : vector<64xf32>, vector<64xi1> -> vector<64xf32>
  return
}

// -----

func.func @third_half(%x: vector<64xf32>) {
  // expected-error @+1 {{needs a 'part' of 0 or 1, but has 2}}
  %0 = ave.hir.vpack %x, 2 : vector<64xf32> -> vector<64xf32>
  return
}

// -----

func.func @too_few_indices(%a: memref<64xf32>) {
  // expected-error @+1 {{needs 1 indices, but has 0}}
  %0 = ave.hir.vload <NORM> %a[] : memref<64xf32> into vector<64xf32>
  return
}

// -----

func.func @global_memory(%a: memref<f32, #hivm.address_space<gm>>) {
  // expected-error @+1 {{needs 'base' in ub, but it is in gm}}
  %0 = ave.hir.vload <NORM> %a[] : memref<f32, #hivm.address_space<gm>> into vector<64xf32>
  return
}

// -----

func.func @other_elements(%a: memref<i32>) {
  // expected-error @+1 {{needs operands of one element type}}
  %0 = ave.hir.vload <NORM> %a[] : memref<i32> into vector<64xf32>
  return
}

// -----

func.func @one_of_two_results(%a: memref<f32>) {
  // expected-error @+1 {{has 2 results for DINTLV_B32}}
  %0 = ave.hir.vload <DINTLV_B32> %a[] : memref<f32> into vector<64xf32>
  return
}

// -----

func.func @float_indices(%a: memref<f32>, %x: vector<64xf32>, %m: vector<64xi1>) {
  // expected-error @+1 {{does not take f32 for 'index_vec'}}
  %0 = ave.hir.vgather %a[] [%x], %m : memref<f32>, vector<64xf32>, vector<64xi1> into vector<64xf32>
  return
}

// -----

func.func @too_many_indices(%a: memref<f32>, %x: vector<99xi32>, %m: vector<64xi1>) {
  // expected-error @+1 {{needs an 'index_vec' that fits a register}}
  %0 = ave.hir.vgather %a[] [%x], %m : memref<f32>, vector<99xi32>, vector<64xi1> into vector<64xf32>
  return
}
