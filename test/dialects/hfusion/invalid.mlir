// RUN: tilenpu-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @below {{must return 'outs' if that is a tensor}}
  hfusion.load ins(%x : tensor<4x8xf32>) outs(%x : tensor<4x8xf32>)
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>, %v: tensor<4xf32>) {
  // expected-error @below {{needs the shape 4x8, but has tensor<4xf32>}}
  %0 = hfusion.load ins(%v : tensor<4xf32>) outs(%x : tensor<4x8xf32>) -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>, %i: tensor<4x8xi32>) {
  // expected-error @below {{cannot mix f32 and i32 elements}}
  %0 = hfusion.load ins(%i : tensor<4x8xi32>) outs(%x : tensor<4x8xf32>) -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%i: tensor<4x8xi32>, %n: index) {
  // expected-error @below {{cannot change the width, from index to i32}}
  %0 = hfusion.bitcast ins(%n : index) outs(%i : tensor<4x8xi32>) -> tensor<4x8xi32>
  return
}

// -----

func.func @f(%i: tensor<4x8xi32>, %n: index) {
  // expected-error @below {{needs a stride for each axis}}
  %0 = hfusion.arange strides[%n] outs(%i : tensor<4x8xi32>) -> tensor<4x8xi32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @below {{axis 2 is out of range for rank 2}}
  %0 = hfusion.flip %x : tensor<4x8xf32> flip_axis = 2 -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @below {{works along exactly one axis}}
  %0 = hfusion.cumsum %x : tensor<4x8xf32> cum_dims = [0, 1] reverse = false -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>, %v: tensor<4xf32>) {
  // expected-error @below {{needs an input and two outputs}}
  %0 = hfusion.reduce_with_index <max> ins(%x : tensor<4x8xf32>) outs(%v : tensor<4xf32>) dimensions = [1] -> tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>, %v: tensor<4xf32>) {
  // expected-error @below {{needs integer indices}}
  %0:2 = hfusion.reduce_with_index <max> ins(%x : tensor<4x8xf32>) outs(%v, %v : tensor<4xf32>, tensor<4xf32>) dimensions = [1] -> tensor<4xf32>, tensor<4xf32>
  return
}

// -----

func.func @f(%v: tensor<4xf32>) {
  // expected-error @below {{has channels 0, 1 and all}}
  %0 = hfusion.deinterleave %v channel<2> : tensor<4xf32> -> tensor<2xf32>
  return
}

// -----

func.func @f(%v: tensor<4xf32>) {
  // expected-error @below {{must return one tensor for each channel}}
  %0 = hfusion.deinterleave %v channel<all> : tensor<4xf32> -> tensor<2xf32>
  return
}

// -----

func.func @f(%w: tensor<4xi32>) {
  // expected-error @below {{must return a count for each bin}}
  %0 = hfusion.histogram %w, 8 : tensor<4xi32> -> tensor<4xi32>
  return
}

// -----

func.func @f(%m: memref<8xi32>) {
  // expected-error @below {{cannot be of kind <cas>}}
  hfusion.atomic_rmw ins(%m : memref<8xi32>) outs(%m : memref<8xi32>) atomic_kind = <cas>
  return
}
