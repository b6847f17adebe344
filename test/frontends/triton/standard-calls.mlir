// RUN: tilenpu-opt %s --tt-recognize-standard-calls | FileCheck %s

// CHECK-LABEL: @kernel
// CHECK: %[[SORTED:.*]] = tile.sort %{{.*}} axis = 1 {descending, unsigned} : tensor<2x8xi32>
// CHECK: tensor.extract_slice %[[SORTED]][0, 0] [2, 4] [1, 1]
// CHECK: tile.flip %{{.*}} axis = 0
// CHECK: call @mine.flip__i32S2_8S_c0
// CHECK-NOT: @triton.language
tt.func public @kernel(%x: tensor<2x8xi32>) {
  %top = tt.call @triton.language.standard.sort_impl__u32S2_8S_c4_cNone_cTrue(%x) : (tensor<2x8xi32>) -> tensor<2x4xi32>
  %back = tt.call @"triton.language.standard.flip__i32S2_8S_c-2"(%x) : (tensor<2x8xi32>) -> tensor<2x8xi32>
  %other = tt.call @mine.flip__i32S2_8S_c0(%x) : (tensor<2x8xi32>) -> tensor<2x8xi32>
  tt.return
}
tt.func private @triton.language.standard.sort_impl__u32S2_8S_c4_cNone_cTrue(tensor<2x8xi32>) -> tensor<2x4xi32>
tt.func private @"triton.language.standard.flip__i32S2_8S_c-2"(tensor<2x8xi32>) -> tensor<2x8xi32>
tt.func private @mine.flip__i32S2_8S_c0(tensor<2x8xi32>) -> tensor<2x8xi32>
