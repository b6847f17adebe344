// RUN: tilenpu-opt %s --tt-mask-spare-lanes | FileCheck %s

// No row that wraps is stored.
// CHECK-LABEL: @spare(
// CHECK-NOT: arith.remsi
// CHECK: %[[INSIDE:.*]] = arith.cmpi slt
// CHECK: %[[LINE:.*]] = tt.reshape %[[INSIDE]]
// CHECK: %[[MASK:.*]] = tt.broadcast %[[LINE]]
// CHECK: tt.load %{{.*}}, %[[MASK]]
tt.func public @spare(%p: !tt.ptr<f16>, %out: tensor<16x16x!tt.ptr<f32>>, %y: tensor<16x16xf16>, %n: i32, %other: i32) {
  %pid = tt.get_program_id x : i32
  %i = tt.make_range {start = 0 : i32, end = 16 : i32} : tensor<16xi32>
  %starts = tt.splat %pid : i32 -> tensor<16xi32>
  %rows = arith.addi %starts, %i : tensor<16xi32>
  %ns = tt.splat %n : i32 -> tensor<16xi32>
  %wrapped = arith.remsi %rows, %ns : tensor<16xi32>
  %column = tt.expand_dims %wrapped {axis = 1 : i32} : tensor<16xi32> -> tensor<16x1xi32>
  %at = tt.broadcast %column : tensor<16x1xi32> -> tensor<16x16xi32>
  %ps = tt.splat %p : !tt.ptr<f16> -> tensor<16x16x!tt.ptr<f16>>
  %q = tt.addptr %ps, %at : tensor<16x16x!tt.ptr<f16>>, tensor<16x16xi32>
  %x = tt.load %q : tensor<16x16x!tt.ptr<f16>>
  %zero = arith.constant dense<0.0> : tensor<16x16xf32>
  %sum = tt.dot %x, %y, %zero : tensor<16x16xf16> * tensor<16x16xf16> -> tensor<16x16xf32>
  %ends = tt.splat %n : i32 -> tensor<16xi32>
  %inside = arith.cmpi sgt, %ends, %rows : tensor<16xi32>
  %flags = tt.expand_dims %inside {axis = 1 : i32} : tensor<16xi1> -> tensor<16x1xi1>
  %mask = tt.broadcast %flags : tensor<16x1xi1> -> tensor<16x16xi1>
  tt.store %out, %sum, %mask : tensor<16x16x!tt.ptr<f32>>
  tt.return
}

// The store's mask says nothing about n.
// CHECK-LABEL: @other_bound(
// CHECK: arith.remsi
tt.func public @other_bound(%p: !tt.ptr<f16>, %out: tensor<16x16x!tt.ptr<f32>>, %y: tensor<16x16xf16>, %n: i32, %other: i32) {
  %pid = tt.get_program_id x : i32
  %i = tt.make_range {start = 0 : i32, end = 16 : i32} : tensor<16xi32>
  %starts = tt.splat %pid : i32 -> tensor<16xi32>
  %rows = arith.addi %starts, %i : tensor<16xi32>
  %ns = tt.splat %n : i32 -> tensor<16xi32>
  %wrapped = arith.remsi %rows, %ns : tensor<16xi32>
  %column = tt.expand_dims %wrapped {axis = 1 : i32} : tensor<16xi32> -> tensor<16x1xi32>
  %at = tt.broadcast %column : tensor<16x1xi32> -> tensor<16x16xi32>
  %ps = tt.splat %p : !tt.ptr<f16> -> tensor<16x16x!tt.ptr<f16>>
  %q = tt.addptr %ps, %at : tensor<16x16x!tt.ptr<f16>>, tensor<16x16xi32>
  %x = tt.load %q : tensor<16x16x!tt.ptr<f16>>
  %zero = arith.constant dense<0.0> : tensor<16x16xf32>
  %sum = tt.dot %x, %y, %zero : tensor<16x16xf16> * tensor<16x16xf16> -> tensor<16x16xf32>
  %ends = tt.splat %other : i32 -> tensor<16xi32>
  %inside = arith.cmpi sgt, %ends, %rows : tensor<16xi32>
  %flags = tt.expand_dims %inside {axis = 1 : i32} : tensor<16xi1> -> tensor<16x1xi1>
  %mask = tt.broadcast %flags : tensor<16x1xi1> -> tensor<16x16xi1>
  tt.store %out, %sum, %mask : tensor<16x16x!tt.ptr<f32>>
  tt.return
}

// A negative index wraps although it is below n.
// CHECK-LABEL: @any_sign(
// CHECK: arith.remsi
tt.func public @any_sign(%p: !tt.ptr<f16>, %out: tensor<16x16x!tt.ptr<f32>>, %y: tensor<16x16xf16>, %n: i32, %other: i32) {
  %pid = tt.get_program_id x : i32
  %i = tt.make_range {start = 0 : i32, end = 16 : i32} : tensor<16xi32>
  %starts = tt.splat %other : i32 -> tensor<16xi32>
  %rows = arith.addi %starts, %i : tensor<16xi32>
  %ns = tt.splat %n : i32 -> tensor<16xi32>
  %wrapped = arith.remsi %rows, %ns : tensor<16xi32>
  %column = tt.expand_dims %wrapped {axis = 1 : i32} : tensor<16xi32> -> tensor<16x1xi32>
  %at = tt.broadcast %column : tensor<16x1xi32> -> tensor<16x16xi32>
  %ps = tt.splat %p : !tt.ptr<f16> -> tensor<16x16x!tt.ptr<f16>>
  %q = tt.addptr %ps, %at : tensor<16x16x!tt.ptr<f16>>, tensor<16x16xi32>
  %x = tt.load %q : tensor<16x16x!tt.ptr<f16>>
  %zero = arith.constant dense<0.0> : tensor<16x16xf32>
  %sum = tt.dot %x, %y, %zero : tensor<16x16xf16> * tensor<16x16xf16> -> tensor<16x16xf32>
  %ends = tt.splat %n : i32 -> tensor<16xi32>
  %inside = arith.cmpi sgt, %ends, %rows : tensor<16xi32>
  %flags = tt.expand_dims %inside {axis = 1 : i32} : tensor<16xi1> -> tensor<16x1xi1>
  %mask = tt.broadcast %flags : tensor<16x1xi1> -> tensor<16x16xi1>
  tt.store %out, %sum, %mask : tensor<16x16x!tt.ptr<f32>>
  tt.return
}

// The product adds up the rows.
// CHECK-LABEL: @summed(
// CHECK: arith.remsi
tt.func public @summed(%p: !tt.ptr<f16>, %out: tensor<16x16x!tt.ptr<f32>>, %y: tensor<16x16xf16>, %n: i32, %other: i32) {
  %pid = tt.get_program_id x : i32
  %i = tt.make_range {start = 0 : i32, end = 16 : i32} : tensor<16xi32>
  %starts = tt.splat %pid : i32 -> tensor<16xi32>
  %rows = arith.addi %starts, %i : tensor<16xi32>
  %ns = tt.splat %n : i32 -> tensor<16xi32>
  %wrapped = arith.remsi %rows, %ns : tensor<16xi32>
  %column = tt.expand_dims %wrapped {axis = 1 : i32} : tensor<16xi32> -> tensor<16x1xi32>
  %at = tt.broadcast %column : tensor<16x1xi32> -> tensor<16x16xi32>
  %ps = tt.splat %p : !tt.ptr<f16> -> tensor<16x16x!tt.ptr<f16>>
  %q = tt.addptr %ps, %at : tensor<16x16x!tt.ptr<f16>>, tensor<16x16xi32>
  %x = tt.load %q : tensor<16x16x!tt.ptr<f16>>
  %zero = arith.constant dense<0.0> : tensor<16x16xf32>
  %sum = tt.dot %y, %x, %zero : tensor<16x16xf16> * tensor<16x16xf16> -> tensor<16x16xf32>
  %ends = tt.splat %n : i32 -> tensor<16xi32>
  %inside = arith.cmpi sgt, %ends, %rows : tensor<16xi32>
  %flags = tt.expand_dims %inside {axis = 1 : i32} : tensor<16xi1> -> tensor<16x1xi1>
  %mask = tt.broadcast %flags : tensor<16x1xi1> -> tensor<16x16xi1>
  tt.store %out, %sum, %mask : tensor<16x16x!tt.ptr<f32>>
  tt.return
}
