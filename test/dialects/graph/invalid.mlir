// RUN: tilenpu-opt %s --split-input-file --verify-diagnostics

func.func @long(%x: tensor<4000xf32>) {
  // expected-error @+1 {{keeps 1024 at most of one over 2048}}
  %values, %places = graph.sort %x : tensor<4000xf32> -> tensor<4000xf32>, tensor<4000xi32>
  return
}

// -----

func.func @places(%x: tensor<4xf32>) {
  // expected-error @+1 {{must return the source's rows, and as many places in i32}}
  %values, %places = graph.sort %x : tensor<4xf32> -> tensor<4xf32>, tensor<4xi64>
  return
}

// -----

func.func @starts(%x: tensor<4x8xf32>, %at: tensor<4x8xi32>) {
  // expected-error @+1 {{needs starts of the shape [4, 1]}}
  %y = graph.scatter %x into %x[%at] {axes = array<i64: -1, 1>} : tensor<4x8xf32>, tensor<4x8xf32>, tensor<4x8xi32>
  return
}

// -----

func.func @combiner(%x: tensor<4xf32>, %at: tensor<4xi32>) {
  // expected-error @+1 {{'combiner' must be one of addf, mulf, maximumf, minimumf}}
  %y = graph.scatter %x into %x[%at] {axes = array<i64: -1>, combiner = "addi"} : tensor<4xf32>, tensor<4xf32>, tensor<4xi32>
  return
}
