// RUN: tilenpu-opt %s --verify-diagnostics

// expected-error @+1 {{expected one of HOST, DEVICE in #hacc.function_kind}}
func.func private @kernel() attributes {hacc.function_kind = #hacc.function_kind<CPU>}
