// RUN: tilenpu-opt %s --tt-inline --split-input-file --verify-diagnostics --mlir-print-debuginfo | FileCheck %s

// An op of the user's function is located through its call, and one of Triton's at its call.
// CHECK-LABEL: @kernel
// CHECK-NEXT: %[[SUM:.*]] = arith.addi {{.*}} loc(#[[ADD:.*]])
// CHECK-NEXT: %[[PRODUCT:.*]] = arith.muli %[[SUM]], %[[SUM]] {{.*}} loc(#[[MUL:.*]])
// CHECK-NEXT: tt.store %{{.*}}, %[[PRODUCT]]
// CHECK-NOT: func.func
// CHECK-DAG: #[[CALL:.*]] = loc("k.py":1:1)
// CHECK-DAG: #[[INNER:.*]] = loc("k.py":3:1)
// CHECK-DAG: #[[MUL]] = loc(callsite(#[[INNER]] at #[[CALL]]))
tt.func public @kernel(%p: !tt.ptr<i32>, %x: i32) {
  %y = tt.call @helper(%x) : (i32) -> i32 loc("k.py":1:1)
  tt.store %p, %y : !tt.ptr<i32>
  tt.return
}
tt.func private @helper(%x: i32) -> i32 attributes {noinline = true} {
  %sum = arith.addi %x, %x : i32 loc("k.py":2:1)
  %y = tt.call @triton.language.standard.square(%sum) : (i32) -> i32 loc("k.py":3:1)
  tt.return %y : i32
}
tt.func private @triton.language.standard.square(%x: i32) -> i32 {
  %y = arith.muli %x, %x : i32 loc("standard.py":1:1)
  tt.return %y : i32
}

// -----

tt.func public @kernel() {
  // expected-error @+1 {{a kernel cannot call functions recursively}}
  tt.call @kernel() : () -> ()
  tt.return
}

// -----

tt.func private @elsewhere()
tt.func public @kernel() {
  // expected-error @+1 {{cannot inline 'elsewhere' of 0 blocks}}
  tt.call @elsewhere() : () -> ()
  tt.return
}
