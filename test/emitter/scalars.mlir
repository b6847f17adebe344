// RUN: tilenpu-compile %s --emit=ascendc | FileCheck %s

// Integers wrap around, a divisor may be zero, and names that C++ keeps are changed.
// CHECK: void scalars_kernel(int32_t int_, int64_t npu_wide, half h)
// CHECK: int32_t square = int32_t(int64_t(int_) * int_);
// CHECK-NEXT: int64_t wide = int64_t(uint64_t(npu_wide) * npu_wide);
// CHECK-NEXT: int32_t ratio = int32_t(square / safeDivisor(square, int_));
// CHECK-NEXT: half twice = half(float(h) + float(h));
// What a loop carries changes all at once.
// CHECK: for (int64_t i = 0; i < int_; ++i) {
// CHECK-NEXT: int32_t [[NEXT:[a-z_0-9]+]] = [[B:[a-z_0-9]+]];
// CHECK-NEXT: [[B]] = [[A:[a-z_0-9]+]];
// CHECK-NEXT: [[A]] = [[NEXT]];
// CHECK-NEXT: }
// The user's text stays text.
// CHECK: AscendC::printf("block %d idx ()\042%%s\134\077\077\057 \164ilenpu%d\n", int32_t(GetBlockIdx()), int32_t([[A]]));
func.func @scalars(%a: i32 {tile.name = "int"}, %b: i64 {tile.name = "TileNPU wide"}, %h: f16 {tile.name = "h"})
    attributes {hacc.entry, hivm.func_core_type = #hivm.func_core_type<AIV>} {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %square = arith.muli %a, %a : i32
  %wide = arith.muli %b, %b : i64
  %ratio = arith.divsi %square, %a : i32
  %twice = arith.addf %h, %h : f16
  %swapped:2 = scf.for %i = %zero to %a step %one iter_args(%p = %square, %q = %ratio) -> (i32, i32) : i32 {
    scf.yield %q, %p : i32, i32
  }
  hivm.hir.debug {debugtype = "print", hex = false, prefix = "\22%s\\??/ tilenpu"} %swapped#0 : i32
  hivm.hir.debug {debugtype = "print", hex = false, prefix = ""} %wide : i64
  hivm.hir.debug {debugtype = "print", hex = false, prefix = ""} %twice : f16
  return
}
