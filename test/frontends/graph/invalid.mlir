// RUN: tilenpu-opt %s --graph-normalize --graph-fuse --convert-graph-to-tile --split-input-file --verify-diagnostics

func.func @unknown_op(%x: tensor<4xf32>, %at: tensor<4x1xindex>) -> tensor<4xf32> {
  // expected-error @+1 {{'tensor.scatter' cannot be compiled}}
  %y = tensor.scatter %x into %x[%at] scatter_dims([0]) unique : (tensor<4xf32>, tensor<4xf32>, tensor<4x1xindex>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

// expected-error @+1 {{'func.func' cannot be compiled with a value of complex<f32>}}
func.func @complex(%x: tensor<4xcomplex<f32>>) -> tensor<4xcomplex<f32>> {
  return %x : tensor<4xcomplex<f32>>
}

// -----

func.func @narrow_elements(%x: tensor<4xi8>) -> tensor<4xi4> {
  // expected-error @+1 {{the chip cannot store i4 elements}}
  %y = arith.trunci %x : tensor<4xi8> to tensor<4xi4>
  return %y : tensor<4xi4>
}

// -----

func.func private @external(f32) -> f32
func.func @unknown_op_in_a_body(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = linalg.map ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) (%element: f32, %unused: f32) {
    // expected-error @+1 {{'func.call' cannot be compiled inside a 'linalg.generic'}}
    %result = func.call @external(%element) : (f32) -> f32
    linalg.yield %result : f32
  }
  return %y : tensor<4xf32>
}

// -----

#i = affine_map<(i, j) -> (i)>
#j = affine_map<(i, j) -> (j)>
func.func @overlapping_outputs(%x: tensor<4xf32>, %start: tensor<7xf32>) -> tensor<7xf32> {
  // expected-remark @+1 {{this runs as a scalar loop}}
  %y = linalg.generic {indexing_maps = [#i, #j, affine_map<(i, j) -> (i + j)>], iterator_types = ["reduction", "reduction"]}
      ins(%x, %x : tensor<4xf32>, tensor<4xf32>) outs(%start : tensor<7xf32>) {
  ^bb0(%a: f32, %b: f32, %total: f32):
    %next = math.fma %a, %b, %total : f32
    linalg.yield %next : f32
  } -> tensor<7xf32>
  return %y : tensor<7xf32>
}

// -----

func.func @chosen_view(%first: i1, %x: memref<8xf32>, %y: memref<4xf32>, %z: memref<4xf32>) {
  %half = memref.subview %x[0] [4] [1] : memref<8xf32> to memref<4xf32>
  %chosen = scf.if %first -> memref<4xf32> {
    linalg.copy ins(%z : memref<4xf32>) outs(%y : memref<4xf32>)
    // expected-error @below {{'scf.yield' cannot pass on a subview}}
    scf.yield %half : memref<4xf32>
  } else {
    %spare = memref.alloc() : memref<4xf32>
    scf.yield %spare : memref<4xf32>
  }
  linalg.copy ins(%z : memref<4xf32>) outs(%chosen : memref<4xf32>)
  return
}
