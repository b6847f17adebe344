// The softmax of each row of 64, 64 rows to a program.
!f32_tile = memref<64x64xf32, strided<[64, 1], offset: ?>>
!matrix = tensor<64x64xf32>
!column = tensor<64xf32>

func.func @softmax(%locks: memref<?xi8>, %workspace: memref<?xi8>,
    %x: memref<?xf32> {tt.tensor_kind = 0 : i32}, %out: memref<?xf32> {tt.tensor_kind = 1 : i32},
    %grid_x: i32, %grid_y: i32, %grid_z: i32, %program: i32, %program_y: i32, %program_z: i32)
    attributes {SyncBlockLockArgIdx = 0 : i64, WorkspaceArgIdx = 1 : i64, global_kernel = "local", mix_mode = "aiv", parallel_mode = "simd"} {
  %size = arith.constant 4096 : index
  %number = arith.index_cast %program : i32 to index
  %own = arith.muli %number, %size : index
  %zero = arith.constant 0.0 : f32
  %matrix = tensor.empty() : !matrix
  %lowest = arith.constant 0xFF800000 : f32
  %column = tensor.empty() : !column
  %no_peak = linalg.fill ins(%lowest : f32) outs(%column : !column) -> !column
  %no_mass = linalg.fill ins(%zero : f32) outs(%column : !column) -> !column
  %logits_tile = memref.reinterpret_cast %x to offset: [%own], sizes: [64, 64], strides: [64, 1] : memref<?xf32> to !f32_tile
  %logits_buffer = memref.alloc() : memref<64x64xf32>
  memref.copy %logits_tile, %logits_buffer : !f32_tile to memref<64x64xf32>
  %logits = bufferization.to_tensor %logits_buffer restrict writable : memref<64x64xf32>
  %peak = linalg.reduce ins(%logits : !matrix) outs(%no_peak : !column) dimensions = [1]
    (%element: f32, %so_far: f32) {
      %combined = arith.maximumf %element, %so_far : f32
      linalg.yield %combined : f32
    }
  %peaks = linalg.broadcast ins(%peak : !column) outs(%matrix : !matrix) dimensions = [1]
  %shifted = arith.subf %logits, %peaks : !matrix
  %weights = math.exp %shifted : !matrix
  %mass = linalg.reduce ins(%weights : !matrix) outs(%no_mass : !column) dimensions = [1]
    (%element: f32, %so_far: f32) {
      %combined = arith.addf %element, %so_far : f32
      linalg.yield %combined : f32
    }
  %masses = linalg.broadcast ins(%mass : !column) outs(%matrix : !matrix) dimensions = [1]
  %result = arith.divf %weights, %masses : !matrix
  %out_tile = memref.reinterpret_cast %out to offset: [%own], sizes: [64, 64], strides: [64, 1] : memref<?xf32> to !f32_tile
  bufferization.materialize_in_destination %result in writable %out_tile : (!matrix, !f32_tile) -> ()
  return
}
