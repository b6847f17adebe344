// out = x + y, for `count` elements, 1024 to a program.
!block = memref<1024xf32, strided<[1], offset: ?>>
!part = memref<?xf32, strided<[1], offset: ?>>
!local_part = memref<?xf32, strided<[1]>>

func.func @add(%locks: memref<?xi8>, %workspace: memref<?xi8>,
    %x: memref<?xf32> {tt.tensor_kind = 0 : i32}, %y: memref<?xf32> {tt.tensor_kind = 0 : i32},
    %out: memref<?xf32> {tt.tensor_kind = 1 : i32}, %count: i32,
    %grid_x: i32, %grid_y: i32, %grid_z: i32, %program: i32, %program_y: i32, %program_z: i32)
    attributes {SyncBlockLockArgIdx = 0 : i64, WorkspaceArgIdx = 1 : i64, global_kernel = "local", mix_mode = "aiv", parallel_mode = "simd"} {
  %size = arith.constant 1024 : index
  %number = arith.index_cast %program : i32 to index
  %start = arith.muli %number, %size : index
  %end = arith.index_cast %count : i32 to index
  %left = arith.subi %end, %start : index
  %n = arith.minsi %left, %size : index

  %x_block = memref.reinterpret_cast %x to offset: [%start], sizes: [1024], strides: [1] : memref<?xf32> to !block
  %x_part = memref.subview %x_block[0] [%n] [1] : !block to !part
  %a_buffer = memref.alloc() : memref<1024xf32>
  %a_part = memref.subview %a_buffer[0] [%n] [1] : memref<1024xf32> to !local_part
  memref.copy %x_part, %a_part : !part to !local_part
  %a = bufferization.to_tensor %a_buffer restrict writable : memref<1024xf32>

  %y_block = memref.reinterpret_cast %y to offset: [%start], sizes: [1024], strides: [1] : memref<?xf32> to !block
  %y_part = memref.subview %y_block[0] [%n] [1] : !block to !part
  %b_buffer = memref.alloc() : memref<1024xf32>
  %b_part = memref.subview %b_buffer[0] [%n] [1] : memref<1024xf32> to !local_part
  memref.copy %y_part, %b_part : !part to !local_part
  %b = bufferization.to_tensor %b_buffer restrict writable : memref<1024xf32>

  %sum = arith.addf %a, %b : tensor<1024xf32>
  %sum_part = tensor.extract_slice %sum[0] [%n] [1] : tensor<1024xf32> to tensor<?xf32>
  %out_block = memref.reinterpret_cast %out to offset: [%start], sizes: [1024], strides: [1] : memref<?xf32> to !block
  %out_part = memref.subview %out_block[0] [%n] [1] : !block to !part
  bufferization.materialize_in_destination %sum_part in writable %out_part : (tensor<?xf32>, !part) -> ()
  return
}
