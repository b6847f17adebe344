// RUN: tilenpu-opt %s --tile-fold-grid --split-input-file | FileCheck %s
// RUN: tilenpu-opt %s --tile-fold-grid=reorder=1 --split-input-file | FileCheck %s --check-prefix=ORDER

// CHECK-LABEL: @vector_kernel
// CHECK-SAME: ffts_base_address{{.*}}sync_block_lock{{.*}}workspace
// CHECK-SAME: %[[OUT:\w+]]: memref<?xi32> {tile.name = "out"}, %[[X:\w+]]: i32, %{{\w+}}: i32, %{{\w+}}: i32)
// CHECK-SAME: tilenpu.max_blocks = 48
// CHECK: %[[FIRST:.*]] = hivm.hir.get_block_idx
// CHECK: %[[BLOCKS:.*]] = hivm.hir.get_block_num
// CHECK: scf.for %[[PROGRAM:.*]] = %[[FIRST]] to %{{.*}} step %[[BLOCKS]]
// CHECK: %[[WIDE:.*]] = arith.divsi %[[PROGRAM]]
// CHECK: %[[ID:.*]] = arith.trunci %[[WIDE]]
// CHECK: %[[AT:.*]] = arith.index_cast %[[ID]]
// CHECK: memref.store %[[X]], %[[OUT]][%[[AT]]]
// CHECK-NEXT: } {tilenpu.program_loop}
func.func @vector_kernel(%out: memref<?xi32> {tile.name = "out"}) attributes {tile.kernel} {
  %id = tile.program_id 0
  %count = tile.num_programs 0
  %at = arith.index_cast %id : i32 to index
  memref.store %count, %out[%at] : memref<?xi32>
  return
}

// -----

// CHECK-LABEL: @mixed_kernel
// CHECK-SAME: tilenpu.max_blocks = 20
module attributes {hacc.target = #hacc.target<"Ascend910B4">} {
  func.func @mixed_kernel() attributes {tile.kernel, tile.mixed} {
    return
  }
}

// -----

// CHECK-LABEL: @programs_that_share_a_core_cannot_meet
// CHECK-NOT: tilenpu.max_blocks
// CHECK: scf.for
func.func @programs_that_share_a_core_cannot_meet() attributes {tile.kernel} {
  tile.grid_barrier
  return
}

// -----

// CHECK-LABEL: @per_block
// CHECK: %[[BLOCK:.*]] = hivm.hir.get_block_idx
// CHECK: %[[DONE:.*]] = arith.cmpi eq, %[[BLOCK]]
// CHECK: %[[COUNT:.*]] = arith.select %[[DONE]], %c0_i64
// CHECK: scf.for %{{.*}} = %[[BLOCK]] to %[[COUNT]]
// CHECK: tile.barrier
func.func @per_block() attributes {tile.kernel} {
  tile.per_block {
  ^bb0(%block: i64, %blocks: i64):
    %is_done = arith.cmpi eq, %block, %blocks : i64
    tile.yield %is_done : i1
  }
  tile.barrier
  return
}

// -----

// ORDER-NOT: tilenpu.carries_program
// ORDER-LABEL: @of_unequal_length
// ORDER: scf.for {{.*}} iter_args(%[[PROGRAM:.*]] = %{{.*}}) -> (i64)
// ORDER: arith.divsi %[[PROGRAM]]
// ORDER: } {tilenpu.carries_program, tilenpu.program_loop}
// CHECK-LABEL: @of_unequal_length
// CHECK-NOT: tilenpu.carries_program
func.func @of_unequal_length(%out: memref<?xi32>) attributes {tile.kernel} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %id = tile.program_id 1
  scf.for %k = %c0 to %id step %c1 : i32 {
    tile.barrier
  }
  return
}

// -----

// ORDER-LABEL: @taking_turns
// ORDER-NOT: tilenpu.carries_program
func.func @taking_turns(%n: i32) attributes {tile.kernel} {
  %id = tile.program_id 0
  %count = tile.num_programs 0
  scf.for %k = %id to %n step %count : i32 {
    tile.barrier
  }
  return
}
