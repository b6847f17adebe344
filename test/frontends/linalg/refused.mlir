// RUN: tilenpu-opt %s --split-input-file --verify-diagnostics --convert-linalg-to-tile

// expected-error @below {{last six arguments must be i32}}
func.func @f(%n: i32) attributes {global_kernel = "local"} {
  return
}

// -----

// expected-error @below {{takes scalars, and dense memrefs with static rows}}
func.func @f(%x: memref<4x?xf32>, %gx: i32, %gy: i32, %gz: i32, %px: i32, %py: i32, %pz: i32)
    attributes {global_kernel = "local"} {
  return
}

// -----

func.func @f(%space: memref<?xi8>, %i: index, %gx: i32, %gy: i32, %gz: i32, %px: i32, %py: i32, %pz: i32)
    attributes {WorkspaceArgIdx = 0, global_kernel = "local"} {
  // expected-error @below {{the lock and workspace are reserved}}
  %v = memref.load %space[%i] : memref<?xi8>
  return
}

// -----

func.func private @__hmf_j0f(f32) -> f32
func.func @f(%x: f32, %gx: i32, %gy: i32, %gz: i32, %px: i32, %py: i32, %pz: i32)
    attributes {global_kernel = "local"} {
  // expected-error @below {{the external function '__hmf_j0f' is not available}}
  %y = call @__hmf_j0f(%x) : (f32) -> f32
  return
}

// -----

func.func private @__hmf_powf(f32) -> f32
func.func @f(%x: f32, %gx: i32, %gy: i32, %gz: i32, %px: i32, %py: i32, %pz: i32)
    attributes {global_kernel = "local"} {
  // expected-error @below {{'__hmf_powf' is called with operands or results it does not have}}
  %y = call @__hmf_powf(%x) : (f32) -> f32
  return
}

// -----

func.func private @triton_flip(tensor<8xf32>, i64) -> tensor<8xf32>
func.func @f(%axis: i64, %gx: i32, %gy: i32, %gz: i32, %px: i32, %py: i32, %pz: i32)
    attributes {global_kernel = "local"} {
  %x = tensor.empty() : tensor<8xf32>
  // expected-error @below {{'triton_flip' is called with operands or results it does not have}}
  %y = call @triton_flip(%x, %axis) : (tensor<8xf32>, i64) -> tensor<8xf32>
  return
}

// -----

func.func private @triton_flip(tensor<8xf32>, i64) -> tensor<8xf32>
func.func @f(%gx: i32, %gy: i32, %gz: i32, %px: i32, %py: i32, %pz: i32)
    attributes {global_kernel = "local"} {
  %x = tensor.empty() : tensor<8xf32>
  %axis = arith.constant 1 : i64
  // expected-error @below {{axis 1 is out of range for rank 1}}
  %y = call @triton_flip(%x, %axis) : (tensor<8xf32>, i64) -> tensor<8xf32>
  return
}

// -----

func.func @f(%x: memref<8xi32>, %gx: i32, %gy: i32, %gz: i32, %px: i32, %py: i32, %pz: i32)
    attributes {global_kernel = "local"} {
  // expected-error @below {{'sqrt' is not defined on i32}}
  hfusion.elemwise_unary ins(%x : memref<8xi32>) outs(%x : memref<8xi32>)
  return
}

// -----

func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %gx: i32, %gy: i32, %gz: i32, %px: i32, %py: i32, %pz: i32)
    attributes {global_kernel = "local"} {
  // expected-error @below {{a view's size has no static bound}}
  memref.copy %x, %y : memref<?xf32> to memref<?xf32>
  return
}

// -----

func.func @f(%x: memref<?xf32>, %gx: i32, %gy: i32, %gz: i32, %px: i32, %py: i32, %pz: i32)
    attributes {global_kernel = "local"} {
  %c0 = arith.constant 0 : index
  // expected-error @below {{'memref.dim' asks for a size that the kernel is not told}}
  %n = memref.dim %x, %c0 : memref<?xf32>
  return
}

// -----

func.func @f(%x: memref<4x8xf32>, %gx: i32, %gy: i32, %gz: i32, %px: i32, %py: i32, %pz: i32)
    attributes {global_kernel = "local"} {
  // expected-error @below {{'memref.transpose' on memref<4x8xf32> is not supported in a kernel}}
  %t = memref.transpose %x (i, j) -> (j, i) : memref<4x8xf32> to memref<8x4xf32, strided<[1, 8]>>
  return
}

// -----

func.func @f(%x: memref<8xf32>, %gx: i32, %gy: i32, %gz: i32, %px: i32, %py: i32, %pz: i32)
    attributes {global_kernel = "local"} {
  %local = memref.alloc() : memref<8xf32>
  // expected-error @below {{an atomic update needs a memref in global memory}}
  hfusion.atomic_xchg ins(%x : memref<8xf32>) outs(%local : memref<8xf32>)
  return
}

// -----

func.func @f(%x: memref<8xf32>, %gx: i32, %gy: i32, %gz: i32, %px: i32, %py: i32, %pz: i32)
    attributes {global_kernel = "local"} {
  // expected-error @below {{'linalg.copy' is not a known atomic 'nand'}}
  linalg.copy {GenericAtomicRMW = "nand"} ins(%x : memref<8xf32>) outs(%x : memref<8xf32>)
  return
}

// -----

func.func @f(%x: memref<8xf32>, %sum: memref<f32>, %n: index, %gx: i32, %gy: i32, %gz: i32, %px: i32, %py: i32, %pz: i32)
    attributes {global_kernel = "local"} {
  %head = memref.subview %x[0] [%n] [1] : memref<8xf32> to memref<?xf32, strided<[1]>>
  // expected-error @below {{'linalg.reduce' on dynamic shapes must be element-wise in a kernel}}
  linalg.reduce {arith.addf} ins(%head : memref<?xf32, strided<[1]>>) outs(%sum : memref<f32>) dimensions = [0]
  return
}

// -----

func.func @f(%n: index, %gx: i32, %gy: i32, %gz: i32, %px: i32, %py: i32, %pz: i32)
    attributes {global_kernel = "local"} {
  %x = tensor.empty() : tensor<8xf32>
  %even = tensor.extract_slice %x[0] [%n] [2] : tensor<8xf32> to tensor<?xf32>
  // expected-error @below {{cannot have both a dynamic size and a step}}
  %same = tensor.cast %even : tensor<?xf32> to tensor<?xf32>
  return
}

// -----

func.func @f(%n: index, %gx: i32, %gy: i32, %gz: i32, %px: i32, %py: i32, %pz: i32)
    attributes {global_kernel = "local"} {
  %x = tensor.empty() : tensor<8xf32>
  %head = tensor.extract_slice %x[0] [%n] [1] : tensor<8xf32> to tensor<?xf32>
  // expected-error @below {{'tensor.cast' cannot make a dynamic view static}}
  %four = tensor.cast %head : tensor<?xf32> to tensor<4xf32>
  return
}

// -----

func.func @f(%n: index, %gx: i32, %gy: i32, %gz: i32, %px: i32, %py: i32, %pz: i32)
    attributes {global_kernel = "local"} {
  %x = tensor.empty() : tensor<8xf32>
  %head = tensor.extract_slice %x[0] [%n] [1] : tensor<8xf32> to tensor<?xf32>
  // expected-error @below {{a loop or a branch cannot carry tensor<?xf32>}}
  %last = scf.for %i = %n to %n step %n iter_args(%part = %head) -> tensor<?xf32> {
    scf.yield %part : tensor<?xf32>
  }
  return
}

// -----

func.func @f(%gx: i32, %gy: i32, %gz: i32, %px: i32, %py: i32, %pz: i32)
    attributes {global_kernel = "local"} {
  %x = tensor.empty() : tensor<8xf32>
  // expected-error @below {{'linalg.softmax' cannot be converted to the tile dialect}}
  %y = linalg.softmax dimension(0) ins(%x : tensor<8xf32>) outs(%x : tensor<8xf32>) -> tensor<8xf32>
  hfusion.print "y" {hex = false} %y : tensor<8xf32>
  return
}

// -----

func.func @f(%n: index, %gx: i32, %gy: i32, %gz: i32, %px: i32, %py: i32, %pz: i32)
    attributes {global_kernel = "local"} {
  // expected-error @below {{gives tensor<8xindex>, which cannot be a tile}}
  %x = tensor.splat %n : tensor<8xindex>
  hfusion.print "x" {hex = false} %x : tensor<8xindex>
  return
}

// -----

func.func private @triton_gather(tensor<4x8xf32>, tensor<2x8xi32>, i32) -> tensor<2x8xf32>
func.func @f(%gx: i32, %gy: i32, %gz: i32, %px: i32, %py: i32, %pz: i32)
    attributes {global_kernel = "local"} {
  %x = tensor.empty() : tensor<4x8xf32>
  %at = tensor.empty() : tensor<2x8xi32>
  %axis = arith.constant 1 : i32
  // expected-error @below {{has wrong operands: 'tile.gather' op source and indices may differ only on axis 1}}
  %y = call @triton_gather(%x, %at, %axis) : (tensor<4x8xf32>, tensor<2x8xi32>, i32) -> tensor<2x8xf32>
  return
}

// -----

func.func @f(%n: index, %first: i1, %gx: i32, %gy: i32, %gz: i32, %px: i32, %py: i32, %pz: i32)
    attributes {global_kernel = "local"} {
  %c8 = arith.constant 8 : index
  %size = arith.minsi %n, %c8 : index
  // expected-error @below {{a buffer of a dynamic size can only be sliced, read and written}}
  %buffer = memref.alloc(%size) : memref<?xf32>
  %either = arith.select %first, %buffer, %buffer : memref<?xf32>
  return
}
