// RUN: tilenpu-opt %s --split-input-file --verify-diagnostics

func.func @result_types(%x: f32) {
  // expected-error @+1 {{must return values of its result types}}
  %0 = scope.scope : () -> i32 { scope.return %x : f32 }
  return
}

// -----

func.func @block_arguments() {
  // expected-error @+1 {{needs one block, with no arguments}}
  scope.scope : () -> () { ^bb0(%a: f32): scope.return }
  return
}

// -----

func.func @stray_return() {
  // expected-error @+1 {{must end a 'scope.scope'}}
  scf.execute_region { scope.return }
  return
}
