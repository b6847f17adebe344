!lower = memref<6x4xf32, strided<[4, 1], offset: 8>>
!first = memref<4xf32, strided<[1]>>
!last = memref<4xf32, strided<[1], offset: 28>>
func.func @memrefs(%a: memref<6x5xf32>, %b: memref<5x4xf32>, %c: memref<8x4xf32>) {
  %lower = memref.subview %c[2, 0] [6, 4] [1, 1] : memref<8x4xf32> to !lower
  linalg.matmul ins(%a, %b : memref<6x5xf32>, memref<5x4xf32>) outs(%lower : !lower)
  %first = memref.subview %c[0, 0] [1, 4] [1, 1] : memref<8x4xf32> to !first
  %last = memref.subview %c[7, 0] [1, 4] [1, 1] : memref<8x4xf32> to !last
  %spare = memref.alloc() : memref<4xf32>
  memref.copy %last, %spare : !last to memref<4xf32>
  linalg.copy ins(%spare : memref<4xf32>) outs(%first : !first)
  memref.dealloc %spare : memref<4xf32>
  return
}
