// RUN: tilenpu-opt %s --graph-reuse-buffers | FileCheck %s

// CHECK-LABEL: func @chain
// CHECK: %[[A:.*]] = memref.alloc() : memref<16xf32>
// CHECK: %[[B:.*]] = memref.alloc() : memref<8xf32>
// CHECK-NEXT: tile.launch @step[%arg0] (%[[A]], %[[B]] :
// CHECK-NEXT: tile.launch @step[%arg0] (%[[B]], %[[A]] :
// CHECK-NEXT: memref.dealloc %[[B]]
// CHECK-NEXT: %[[RESULT:.*]] = memref.alloc()
// CHECK-NEXT: tile.launch @step[%arg0] (%[[A]], %[[RESULT]] :
// CHECK-NEXT: memref.dealloc %[[A]]
// CHECK-NEXT: return %[[RESULT]]
func.func @chain(%grid: index, %x: memref<8xf32>) -> memref<8xf32> attributes {tile.host} {
  %a = memref.alloc() : memref<16xf32>
  tile.launch @step[%grid](%x, %a : memref<8xf32>, memref<16xf32>)
  %b = memref.alloc() : memref<8xf32>
  tile.launch @step[%grid](%a, %b : memref<16xf32>, memref<8xf32>)
  %c = memref.alloc() : memref<8xf32>
  tile.launch @step[%grid](%b, %c : memref<8xf32>, memref<8xf32>)
  %d = memref.alloc() : memref<8xf32>
  tile.launch @step[%grid](%c, %d : memref<8xf32>, memref<8xf32>)
  return %d : memref<8xf32>
}

// CHECK-LABEL: func @too_small_or_still_viewed
// CHECK-COUNT-3: memref.alloc
func.func @too_small_or_still_viewed(%grid: index) -> f32 attributes {tile.host} {
  %small = memref.alloc() : memref<4xf32>
  %viewed = memref.alloc() : memref<8xf32>
  tile.launch @step[%grid](%small, %viewed : memref<4xf32>, memref<8xf32>)
  %view = memref.reinterpret_cast %viewed to offset: [0], sizes: [1], strides: [1] : memref<8xf32> to memref<1xf32>
  %next = memref.alloc() : memref<8xf32>
  tile.launch @fill[%grid](%next : memref<8xf32>)
  %element = memref.load %view[%grid] : memref<1xf32>
  return %element : f32
}
