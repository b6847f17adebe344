// softmax(q @ k.T) @ v, for 64 queries to a program and `tiles` tiles of 64 keys.
!f32_tile = memref<64x64xf32, strided<[64, 1], offset: ?>>
!matrix = tensor<64x64xf32>
!f16_tile = memref<64x64xf16, strided<[64, 1], offset: ?>>
!halves = tensor<64x64xf16>
!column = tensor<64xf32>

func.func @attention(%locks: memref<?xi8>, %workspace: memref<?xi8>,
    %q: memref<?xf16> {tt.tensor_kind = 0 : i32}, %k: memref<?xf16> {tt.tensor_kind = 0 : i32},
    %v: memref<?xf16> {tt.tensor_kind = 0 : i32}, %out: memref<?xf32> {tt.tensor_kind = 1 : i32}, %tiles: i32,
    %grid_x: i32, %grid_y: i32, %grid_z: i32, %program: i32, %program_y: i32, %program_z: i32)
    attributes {SyncBlockLockArgIdx = 0 : i64, WorkspaceArgIdx = 1 : i64, global_kernel = "local", mix_mode = "mix", parallel_mode = "simd"} {
  %size = arith.constant 4096 : index
  %number = arith.index_cast %program : i32 to index
  %own = arith.muli %number, %size : index
  %zero = arith.constant 0.0 : f32
  %matrix = tensor.empty() : !matrix
  %lowest = arith.constant 0xFF800000 : f32
  %column = tensor.empty() : !column
  %no_peak = linalg.fill ins(%lowest : f32) outs(%column : !column) -> !column
  %no_mass = linalg.fill ins(%zero : f32) outs(%column : !column) -> !column
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %zeros = linalg.fill ins(%zero : f32) outs(%matrix : !matrix) -> !matrix
  %queries_tile = memref.reinterpret_cast %q to offset: [%own], sizes: [64, 64], strides: [64, 1] : memref<?xf16> to !f16_tile
  %queries_buffer = memref.alloc() : memref<64x64xf16>
  memref.copy %queries_tile, %queries_buffer : !f16_tile to memref<64x64xf16>
  %queries = bufferization.to_tensor %queries_buffer restrict writable : memref<64x64xf16>
  %final:3 = scf.for %step = %c0 to %tiles step %c1
      iter_args(%peak = %no_peak, %mass = %no_mass, %mixed = %zeros) -> (!column, !column, !matrix) : i32 {
    %position = arith.index_cast %step : i32 to index
    %at = arith.muli %position, %size : index
    %keys_tile = memref.reinterpret_cast %k to offset: [%at], sizes: [64, 64], strides: [64, 1] : memref<?xf16> to !f16_tile
    %keys_buffer = memref.alloc() : memref<64x64xf16>
    memref.copy %keys_tile, %keys_buffer : !f16_tile to memref<64x64xf16>
    %keys = bufferization.to_tensor %keys_buffer restrict writable : memref<64x64xf16>
    %halves = tensor.empty() : !halves
    %turned = linalg.transpose ins(%keys : !halves) outs(%halves : !halves) permutation = [1, 0]
    %logits = linalg.matmul ins(%queries, %turned : !halves, !halves) outs(%zeros : !matrix) -> !matrix
    %top = linalg.reduce ins(%logits : !matrix) outs(%no_peak : !column) dimensions = [1]
      (%element: f32, %so_far: f32) {
        %combined = arith.maximumf %element, %so_far : f32
        linalg.yield %combined : f32
      }
    %higher = arith.maximumf %peak, %top : !column
    %peaks = linalg.broadcast ins(%higher : !column) outs(%matrix : !matrix) dimensions = [1]
    %shifted = arith.subf %logits, %peaks : !matrix
    %weights = math.exp %shifted : !matrix
    %rise = arith.subf %peak, %higher : !column
    %decay = math.exp %rise : !column
    %added = linalg.reduce ins(%weights : !matrix) outs(%no_mass : !column) dimensions = [1]
      (%element: f32, %so_far: f32) {
        %combined = arith.addf %element, %so_far : f32
        linalg.yield %combined : f32
      }
    %old_mass = arith.mulf %mass, %decay : !column
    %new_mass = arith.addf %old_mass, %added : !column
    %values_tile = memref.reinterpret_cast %v to offset: [%at], sizes: [64, 64], strides: [64, 1] : memref<?xf16> to !f16_tile
    %values_buffer = memref.alloc() : memref<64x64xf16>
    memref.copy %values_tile, %values_buffer : !f16_tile to memref<64x64xf16>
    %values = bufferization.to_tensor %values_buffer restrict writable : memref<64x64xf16>
    %decays = linalg.broadcast ins(%decay : !column) outs(%matrix : !matrix) dimensions = [1]
    %old_mixed = arith.mulf %mixed, %decays : !matrix
    %narrow = arith.truncf %weights : !matrix to !halves
    %new_mixed = linalg.matmul ins(%narrow, %values : !halves, !halves) outs(%old_mixed : !matrix) -> !matrix
    scf.yield %higher, %new_mass, %new_mixed : !column, !column, !matrix
  }
  %masses = linalg.broadcast ins(%final#1 : !column) outs(%matrix : !matrix) dimensions = [1]
  %result = arith.divf %final#2, %masses : !matrix
  %out_tile = memref.reinterpret_cast %out to offset: [%own], sizes: [64, 64], strides: [64, 1] : memref<?xf32> to !f32_tile
  bufferization.materialize_in_destination %result in writable %out_tile : (!matrix, !f32_tile) -> ()
  return
}
