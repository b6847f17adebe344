// RUN: tilenpu-compile %s --emit=ascendc | FileCheck %s

// Ascend C keeps the ids 6 and 7, so those take ids that are free.
// CHECK-LABEL: void flags_kernel(
// CHECK: SetFlag<HardEvent::MTE2_V>(0);
// CHECK-NEXT: SetFlag<HardEvent::MTE2_V>(1);
// CHECK-NEXT: WaitFlag<HardEvent::MTE2_V>(1);
// CHECK-NEXT: WaitFlag<HardEvent::MTE2_V>(0);
// CHECK-NEXT: SetFlag<HardEvent::V_MTE3>(odd ? 0 : 5);
// CHECK-NEXT: WaitFlag<HardEvent::V_MTE3>(odd ? 0 : 5);
// With none free, all pipes are drained where the flag was set.
// CHECK: SetFlag<HardEvent::V_MTE2>(5);
// CHECK-NEXT: PipeBarrier<PIPE_ALL>();
// CHECK-NEXT: WaitFlag<HardEvent::V_MTE2>(0);
// CHECK: WaitFlag<HardEvent::V_MTE2>(5);
// CHECK-NEXT: PipeBarrier<PIPE_ALL>();
// CHECK-NEXT: }
func.func @flags(%odd: i1 {tile.name = "odd"})
    attributes {hacc.entry, hivm.func_core_type = #hivm.func_core_type<AIV>} {
  hivm.hir.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
  hivm.hir.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID7>]
  hivm.hir.wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID7>]
  hivm.hir.wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
  %five = arith.constant 5 : i64
  %six = arith.constant 6 : i64
  %id = arith.select %odd, %six, %five : i64
  hivm.hir.set_flag[<PIPE_V>, <PIPE_MTE3>, %id]
  hivm.hir.wait_flag[<PIPE_V>, <PIPE_MTE3>, %id]
  hivm.hir.set_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID0>]
  hivm.hir.set_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID1>]
  hivm.hir.set_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID2>]
  hivm.hir.set_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID3>]
  hivm.hir.set_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID4>]
  hivm.hir.set_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID5>]
  hivm.hir.set_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID6>]
  hivm.hir.wait_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID0>]
  hivm.hir.wait_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID1>]
  hivm.hir.wait_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID2>]
  hivm.hir.wait_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID3>]
  hivm.hir.wait_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID4>]
  hivm.hir.wait_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID5>]
  hivm.hir.wait_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID6>]
  return
}
