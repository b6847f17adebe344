// RUN: tilenpu-compile %s --emit=ascendc | FileCheck %s

// CHECK: // How to launch this kernel.
// CHECK: //   parameter 0: "x", f32 array [?]
// CHECK: #include "kernel_operator.h"
// CHECK-NOT: copyRows
// CHECK: __global__ __vector__ void rows_kernel(GM_ADDR x, int32_t n, int32_t pitch)
// CHECK-NEXT: {
// CHECK-NEXT: InitSocState();
// CHECK: x_gm.SetGlobalBuffer((__gm__ float*)x);
// CHECK: // dma.mlir:{{[0-9]+}}: load
// CHECK-NEXT: LocalTensor<float> a(TPosition::VECCALC, 256, 64);
// CHECK-NEXT: DataCopy(a, x_gm, 64);
// CHECK: loadPaddedRows(a, x_gm[3], 4, n, 16, pitch, 0, -1.5f);
// CHECK: SetAtomicAdd<float>();
// CHECK-NEXT: storeRows<true>(x_gm[3], a, 4, n, pitch, 16);
// CHECK-NEXT: DisableDmaAtomic();
// CHECK-NEXT: PipeBarrier<PIPE_ALL>();
// CHECK-NEXT: }
!gm = memref<?xf32, #hivm.address_space<gm>>
!line = memref<64xf32, #hivm.address_space<gm>>
!ub = memref<64xf32, #hivm.address_space<ub>>
!far = memref<4x?xf32, strided<[?, 1], offset: 3>, #hivm.address_space<gm>>
!near = memref<4x?xf32, strided<[16, 1]>, #hivm.address_space<ub>>
func.func @rows(%x: !gm {tile.name = "x"}, %n: i32 {tile.name = "n"}, %pitch: i32 {tile.name = "pitch"})
    attributes {hacc.entry, hivm.func_core_type = #hivm.func_core_type<AIV>} {
  %at = arith.constant 256 : i64
  %other = arith.constant -1.5 : f32
  %length = arith.index_cast %n : i32 to index
  %step = arith.index_cast %pitch : i32 to index
  %a = hivm.hir.pointer_cast(%at) : !ub
  %line = memref.reinterpret_cast %x to offset: [0], sizes: [64], strides: [1] : !gm to !line
  hivm.hir.load ins(%line : !line) outs(%a : !ub)
  hivm.hir.pipe_barrier[<PIPE_ALL>]
  %far = memref.reinterpret_cast %x to offset: [3], sizes: [4, %length], strides: [%step, 1] : !gm to !far
  %near = memref.reinterpret_cast %a to offset: [0], sizes: [4, %length], strides: [16, 1] : !ub to !near
  hivm.hir.load ins(%far : !far) outs(%near : !near) pad_mode = <PadValue> pad_value = %other : f32
  hivm.hir.pipe_barrier[<PIPE_ALL>]
  hivm.hir.store ins(%near : !near) outs(%far : !far) atomic = <add>
  return
}
