// RUN: tilenpu-opt %s --tt-explain-stages 2>%t | FileCheck %s
// RUN: FileCheck %s --check-prefix=REMARK < %t

// REMARK: remark: num_stages=4 changes nothing on this chip: {{.*}}multibuffer=False{{.*}}keep_tiles=True
// REMARK: remark: num_stages=3 changes nothing
// CHECK-NOT: tt.num_stages
// CHECK: scf.for
// CHECK-NOT: tt.num_stages
module attributes {tt.num_stages = 4} {
  tt.func public @kernel(%n: i32) {
    scf.for %k = %n to %n step %n : i32 {
    } {tt.num_stages = 3 : i32}
    tt.return
  }
}
