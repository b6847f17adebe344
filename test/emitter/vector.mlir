// RUN: tilenpu-compile %s --emit=ascendc | FileCheck %s

// CHECK-LABEL: void vector_kernel(
// A dense tile is one instruction, and a constant is subtracted by adding.
// CHECK: Adds(b, a, -2.0f, 2048);
// Each row's maximum: halves, and then a repeat for each row.
// CHECK: Max([[WORK:[a-z_0-9]+]], b, b[64], 64, 16, {1, 1, 1, 8, 16, 16});
// CHECK-NEXT: PipeBarrier<PIPE_V>();
// CHECK: ReduceRepeat<ReduceType::MAX>(top, [[WORK]], 64, 16, 1, 1, 8, ReduceOrder::ORDER_ONLY_VALUE);
// An element for each row is spread over a block, which every repeat of the row reads.
// CHECK: Brcb([[BLOCKS:[a-z_0-9]+]], top, 2, {1, 8});
// CHECK-NEXT: PipeBarrier<PIPE_V>();
// CHECK-NEXT: Div(a, b, [[BLOCKS]], 64, 16, {1, 1, 0, 16, 16, 1});
// CHECK-NEXT: Div(a[64], b[64], [[BLOCKS]], 64, 16, {1, 1, 0, 16, 16, 1});
// CHECK: Compare(mask, a, b, CMPMODE::LT, 2048);
// CHECK: setCompareRegister(
// CHECK-NEXT: countLanes<float>(2048);
// CHECK-NEXT: Select(b, mask, a, 1, {1, 1, 1, 8, 8, 8});
// CHECK-NEXT: stopCounting();
// CHECK: transposeBlocks<32, 64, 256, 512, 1024, 4096>({{.*}}, {false, false, 16, 16, 1});
// CHECK: Cast(halves, turned_2, RoundMode::CAST_RINT, 2048);
func.func @vector(%x: memref<16x128xf32>, %y: memref<128x16xf16>) {
  %two = arith.constant 2.0 : f32
  %a = memref.alloc() : memref<16x128xf32>
  %b = memref.alloc() : memref<16x128xf32>
  %top = memref.alloc() : memref<16x1xf32>
  %mask = memref.alloc() : memref<16x128xi1>
  %turned = memref.alloc() : memref<128x16xf32>
  %halves = memref.alloc() : memref<128x16xf16>
  hivm.hir.load ins(%x : memref<16x128xf32>) outs(%a : memref<16x128xf32>)
  hivm.hir.vsub ins(%a, %two : memref<16x128xf32>, f32) outs(%b : memref<16x128xf32>)
  hivm.hir.vreduce <max> ins(%b : memref<16x128xf32>) outs(%top : memref<16x1xf32>) reduce_dims = [1]
  hivm.hir.vdiv ins(%b, %top : memref<16x128xf32>, memref<16x1xf32>) outs(%a : memref<16x128xf32>) broadcast = [1]
  hivm.hir.vcmp ins(%a, %b : memref<16x128xf32>, memref<16x128xf32>) outs(%mask : memref<16x128xi1>) compare_mode = <lt>
  hivm.hir.vsel ins(%mask, %a, %two : memref<16x128xi1>, memref<16x128xf32>, f32) outs(%b : memref<16x128xf32>)
  hivm.hir.vtranspose ins(%b : memref<16x128xf32>) outs(%turned : memref<128x16xf32>) permutation = [1, 0]
  hivm.hir.vcast ins(%turned : memref<128x16xf32>) outs(%halves : memref<128x16xf16>)
  hivm.hir.store ins(%halves : memref<128x16xf16>) outs(%y : memref<128x16xf16>)
  return
}
