// RUN: tilenpu-opt %s --mlir-print-op-generic | tilenpu-opt --mlir-print-debuginfo > %t
// RUN: FileCheck %s < %t
// The vendor's tool reads what we print, locations included, as the same program.
// RUN: %if bishengir %{ bishengir-opt %s > %t.vendor && bishengir-opt %t | diff %t.vendor - %}


// CHECK: module attributes {hacc.hivmc_version = #hacc.hivmc_version<"0.1.0">, hacc.target = #hacc.target<"Ascend910B4">}
module attributes {hacc.hivmc_version = #hacc.hivmc_version<"0.1.0">, hacc.target = #hacc.target<"Ascend910B4">} {
  // CHECK: @kernel(%{{.*}}: i64 {hacc.arg_type = #hacc.arg_type<ffts_base_address>}
  // CHECK-SAME: attributes {hacc.entry, hacc.function_kind = #hacc.function_kind<DEVICE>}
  func.func @kernel(%ffts: i64 {hacc.arg_type = #hacc.arg_type<ffts_base_address>})
      attributes {hacc.entry, hacc.function_kind = #hacc.function_kind<DEVICE>} {
    return
  }
  // CHECK: @input(%{{.*}}: f32 {hacc.input_idx = #hacc.input_idx<0>}
  // CHECK-SAME: hacc.host_func_type = #hacc.host_func_type<tiling_function>
  func.func @input(%x: f32 {hacc.input_idx = #hacc.input_idx<0>})
      attributes {hacc.host_func_type = #hacc.host_func_type<tiling_function>} {
    return
  }
}
