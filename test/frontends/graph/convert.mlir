// RUN: tilenpu-opt %s --graph-normalize --graph-fuse --convert-graph-to-tile --split-input-file | FileCheck %s

// Contiguous axes merge, and each of the 48 vector cores has a program.
// CHECK-LABEL: func @elementwise_0
// CHECK: tile.load {{.*}} -> tensor<2000xf32>
// CHECK: func @all_cores(%[[X:.*]]: memref<10x96x100xf32>) -> memref<10x96x100xf32> attributes {tile.host}
// CHECK: tile.launch @elementwise_0[%c48] (%[[X]],
func.func @all_cores(%x: tensor<10x96x100xf32>) -> tensor<10x96x100xf32> {
  %y = math.exp %x : tensor<10x96x100xf32>
  return %y : tensor<10x96x100xf32>
}

// -----

!m = tensor<32x32xf32>
// CHECK-LABEL: func @matmul_0
// CHECK-NOT: func @matmul
// CHECK: func @alike_kernels_are_one
// CHECK-COUNT-2: tile.launch @matmul_0
func.func @alike_kernels_are_one(%a: !m, %b: !m, %c: !m) -> !m {
  %zero = arith.constant dense<0.0> : !m
  %ab = linalg.matmul ins(%a, %b : !m, !m) outs(%zero : !m) -> !m
  %abc = linalg.matmul ins(%ab, %c : !m, !m) outs(%zero : !m) -> !m
  return %abc : !m
}

// -----

// CHECK: memref.global "private" constant @constant_0 : memref<2xf32> = dense_resource<weights>
// CHECK-NEXT: func @reshapes_copy_nothing
// CHECK-NOT: tile.launch
// CHECK: memref.reinterpret_cast %arg0 to offset: [0], sizes: [6]
func.func @reshapes_copy_nothing(%x: tensor<2x3xf32>) -> (tensor<6xf32>, tensor<2xf32>) {
  %flat = tensor.collapse_shape %x [[0, 1]] : tensor<2x3xf32> into tensor<6xf32>
  %weights = arith.constant dense_resource<weights> : tensor<2xf32>
  return %flat, %weights : tensor<6xf32>, tensor<2xf32>
}

// -----

// CHECK-LABEL: func @copy_0
// CHECK: tile.load {{.*}} lower[{{.*}} other(%arg{{.*}} : f32)
// CHECK: func @a_pad_is_a_bounded_load
// CHECK-NEXT: memref.alloc
// CHECK-NEXT: arith.constant
// CHECK-NEXT: tile.launch @copy_0
// CHECK-NEXT: return
func.func @a_pad_is_a_bounded_load(%x: tensor<30xf32>, %filler: f32) -> tensor<32xf32> {
  %y = tensor.pad %x low[1] high[1] {
  ^bb0(%i: index):
    tensor.yield %filler : f32
  } : tensor<30xf32> to tensor<32xf32>
  return %y : tensor<32xf32>
}

// -----

// CHECK-LABEL: func @long_sums_use_all_cores
// CHECK: tile.launch @reduce_0[%c48]
// CHECK: tile.launch @reduce_1[%c1]
func.func @long_sums_use_all_cores(%x: tensor<480000xf32>, %start: tensor<f32>) -> tensor<f32> {
  %sum = linalg.reduce { arith.addf } ins(%x : tensor<480000xf32>) outs(%start : tensor<f32>) dimensions = [0]
  return %sum : tensor<f32>
}

// -----

// CHECK: %[[SQUARE:.*]] = arith.mulf %[[X:.*]], %{{.*}} : tensor<32xf32>
// CHECK: arith.mulf %[[SQUARE]], %[[X]]
// CHECK: arith.cmpf ogt, {{.*}} : tensor<32xf32>
// CHECK: func @arithmetic_stays_on_the_vector_unit
func.func @arithmetic_stays_on_the_vector_unit(%x: tensor<32xf32>) -> tensor<32xi1> {
  %three = arith.constant dense<3.0> : tensor<32xf32>
  %half = arith.constant dense<0.5> : tensor<32xf64>
  %cube = math.powf %x, %three : tensor<32xf32>
  %wide = arith.extf %cube : tensor<32xf32> to tensor<32xf64>
  %y = arith.cmpf ogt, %wide, %half : tensor<32xf64>
  return %y : tensor<32xi1>
}

// -----

// CHECK-LABEL: func @slices_are_checked
// CHECK: cf.assert %{{.*}}, "the slice is out of bounds"
func.func @slices_are_checked(%x: tensor<8xf32>, %at: index) -> tensor<4xf32> {
  %y = tensor.extract_slice %x[%at] [4] [1] : tensor<8xf32> to tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

// The load stops at the last element that is wanted.
// CHECK: tile.load {{.*}} strides[%c1] upper[%c31] {{.*}} -> tensor<32xf32>
// CHECK: tile.split
// CHECK: func @a_stride_of_two_loads_whole_rows
func.func @a_stride_of_two_loads_whole_rows(%x: tensor<31xf32>) -> tensor<16xf32> {
  %y = tensor.extract_slice %x[0] [16] [2] : tensor<31xf32> to tensor<16xf32>
  return %y : tensor<16xf32>
}

// -----

// CHECK: arith.bitcast %{{.*}} : tensor<8xi32> to tensor<8xf32>
// CHECK: func @parts_share_a_kernel
// CHECK-COUNT-2: tile.launch @copy_0
// CHECK: tile.launch @elementwise_0
func.func @parts_share_a_kernel(%a: tensor<8xf32>, %b: tensor<8xf32>, %bits: tensor<8xi32>) -> tensor<24xf32> {
  %c = tensor.bitcast %bits : tensor<8xi32> to tensor<8xf32>
  %y = tensor.concat dim(0) %a, %b, %c : (tensor<8xf32>, tensor<8xf32>, tensor<8xf32>) -> tensor<24xf32>
  return %y : tensor<24xf32>
}

// -----

// CHECK: arith.muli %{{.*}} : i32
// CHECK: func @scalar_data_stays_on_the_device
// CHECK-NOT: arith.muli
// CHECK: memref.load
func.func @scalar_data_stays_on_the_device(%x: tensor<i32>) -> i32 {
  %element = tensor.extract %x[] : tensor<i32>
  %square = arith.muli %element, %element : i32
  return %square : i32
}
