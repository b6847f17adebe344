// For each program, the sum of a[program + i] @ b[i] over `tiles` tiles of 64x64.
!f32_tile = memref<64x64xf32, strided<[64, 1], offset: ?>>
!matrix = tensor<64x64xf32>
!f16_tile = memref<64x64xf16, strided<[64, 1], offset: ?>>
!halves = tensor<64x64xf16>

func.func @matmul(%locks: memref<?xi8>, %workspace: memref<?xi8>,
    %a: memref<?xf16> {tt.tensor_kind = 0 : i32}, %b: memref<?xf16> {tt.tensor_kind = 0 : i32},
    %out: memref<?xf32> {tt.tensor_kind = 1 : i32}, %tiles: i32,
    %grid_x: i32, %grid_y: i32, %grid_z: i32, %program: i32, %program_y: i32, %program_z: i32)
    attributes {SyncBlockLockArgIdx = 0 : i64, WorkspaceArgIdx = 1 : i64, global_kernel = "local", mix_mode = "mix", parallel_mode = "simd"} {
  %size = arith.constant 4096 : index
  %number = arith.index_cast %program : i32 to index
  %own = arith.muli %number, %size : index
  %zero = arith.constant 0.0 : f32
  %matrix = tensor.empty() : !matrix
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %zeros = linalg.fill ins(%zero : f32) outs(%matrix : !matrix) -> !matrix
  %total = scf.for %step = %c0 to %tiles step %c1 iter_args(%so_far = %zeros) -> !matrix : i32 {
    %position = arith.index_cast %step : i32 to index
    %at = arith.muli %position, %size : index
    %own_at = arith.addi %own, %at : index
    %lhs_tile = memref.reinterpret_cast %a to offset: [%own_at], sizes: [64, 64], strides: [64, 1] : memref<?xf16> to !f16_tile
    %lhs_buffer = memref.alloc() : memref<64x64xf16>
    memref.copy %lhs_tile, %lhs_buffer : !f16_tile to memref<64x64xf16>
    %lhs = bufferization.to_tensor %lhs_buffer restrict writable : memref<64x64xf16>
    %rhs_tile = memref.reinterpret_cast %b to offset: [%at], sizes: [64, 64], strides: [64, 1] : memref<?xf16> to !f16_tile
    %rhs_buffer = memref.alloc() : memref<64x64xf16>
    memref.copy %rhs_tile, %rhs_buffer : !f16_tile to memref<64x64xf16>
    %rhs = bufferization.to_tensor %rhs_buffer restrict writable : memref<64x64xf16>
    %more = linalg.matmul ins(%lhs, %rhs : !halves, !halves) outs(%so_far : !matrix) -> !matrix
    scf.yield %more : !matrix
  }
  %out_tile = memref.reinterpret_cast %out to offset: [%own], sizes: [64, 64], strides: [64, 1] : memref<?xf32> to !f32_tile
  bufferization.materialize_in_destination %total in writable %out_tile : (!matrix, !f32_tile) -> ()
  return
}
