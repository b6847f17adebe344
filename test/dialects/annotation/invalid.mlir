// RUN: tilenpu-opt %s --split-input-file --verify-diagnostics

func.func @key_without_value(%x: f32) {
  // expected-error @+1 {{needs a value for each key, but has 0 for 1}}
  annotation.mark %x keys = ["rows"] : f32
  return
}
