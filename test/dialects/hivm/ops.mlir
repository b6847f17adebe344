// RUN: tilenpu-opt %s --mlir-print-op-generic | tilenpu-opt --mlir-print-debuginfo > %t
// RUN: FileCheck %s < %t
// The vendor's tool reads what we print, locations included, as the same program.
// RUN: %if bishengir %{ bishengir-opt %s > %t.vendor && bishengir-opt %t | diff %t.vendor - %}

!f = memref<4x64xf32>
!column = memref<4x1xf32>
!i = memref<4x64xi32>
!short = memref<64xi16>
!bits = memref<4x64xi1>
!row = memref<64xf32>
!scratch = memref<1024xf32>
!gm = memref<4x64xf32, #hivm.address_space<gm>>
!ub = memref<4x64xf32, #hivm.address_space<ub>>
!matrix = memref<32x32xf16, #hivm.address_space<gm>>
!l1 = memref<2x2x16x16xf16, #hivm.address_space<cbuf>>
!l0c = memref<2x2x16x16xf32, #hivm.address_space<cc>>

// CHECK-LABEL: func.func @elementwise
func.func @elementwise(%a: !f, %c: !column, %i: !i, %m: !bits, %t: !scratch, %x: f32, %n: i32) {
  // CHECK: hir.vabs ins({{.*}}) outs({{.*}})
  hivm.hir.vabs ins(%a : !f) outs(%a : !f)
  // CHECK: hir.vexp ins({{.*}}) outs({{.*}})
  hivm.hir.vexp ins(%a : !f) outs(%a : !f)
  // CHECK: hir.vln ins({{.*}}) outs({{.*}})
  hivm.hir.vln ins(%a : !f) outs(%a : !f)
  // CHECK: hir.vrec ins({{.*}}) outs({{.*}})
  hivm.hir.vrec ins(%a : !f) outs(%a : !f)
  // CHECK: hir.vsqrt ins({{.*}}) outs({{.*}})
  hivm.hir.vsqrt ins(%a : !f) outs(%a : !f)
  // CHECK: hir.vrsqrt ins({{.*}}) outs({{.*}})
  hivm.hir.vrsqrt ins(%a : !f) outs(%a : !f)
  // CHECK: hir.vrelu ins({{.*}}) outs({{.*}})
  hivm.hir.vrelu ins(%a : !f) outs(%a : !f)
  // CHECK: hir.vsin ins({{.*}}) outs({{.*}})
  hivm.hir.vsin ins(%a : !f) outs(%a : !f)
  // CHECK: hir.vcos ins({{.*}}) outs({{.*}})
  hivm.hir.vcos ins(%a : !f) outs(%a : !f)
  // CHECK: hir.vtanh ins({{.*}}) outs({{.*}})
  hivm.hir.vtanh ins(%a : !f) outs(%a : !f)
  // CHECK: hir.verf ins({{.*}}) outs({{.*}})
  hivm.hir.verf ins(%a : !f) outs(%a : !f)
  // CHECK: hir.vnot ins({{.*}}) outs({{.*}})
  hivm.hir.vnot ins(%m : !bits) outs(%m : !bits)
  // CHECK: hir.vmul ins({{.*}}) outs({{.*}})
  hivm.hir.vmul ins(%a, %x : !f, f32) outs(%a : !f)
  // CHECK: hir.vmax ins({{.*}}) outs({{.*}})
  hivm.hir.vmax ins(%a, %x : !f, f32) outs(%a : !f)
  // CHECK: hir.vmin ins({{.*}}) outs({{.*}})
  hivm.hir.vmin ins(%a, %x : !f, f32) outs(%a : !f)
  // CHECK: hir.vdiv ins({{.*}}) outs({{.*}})
  hivm.hir.vdiv ins(%a, %x : !f, f32) outs(%a : !f)
  // CHECK: hir.vand ins({{.*}}) outs({{.*}})
  hivm.hir.vand ins(%i, %i : !i, !i) outs(%i : !i)
  // CHECK: hir.vor ins({{.*}}) outs({{.*}})
  hivm.hir.vor ins(%i, %i : !i, !i) outs(%i : !i)
  // CHECK: hir.vxor ins({{.*}}) outs({{.*}})
  hivm.hir.vxor ins(%i, %i : !i, !i) outs(%i : !i)
  // CHECK: hir.vmod ins({{.*}}) outs({{.*}})
  hivm.hir.vmod ins(%i, %i : !i, !i) outs(%i : !i)
  // CHECK: hir.vpow ins({{.*}}) outs({{.*}})
  hivm.hir.vpow ins(%i, %i : !i, !i) outs(%i : !i)
  // CHECK: hir.vmulext ins({{.*}}) outs({{.*}})
  hivm.hir.vmulext ins(%i, %i : !i, !i) outs(%i : !i)
  // CHECK: hir.vmulextui ins({{.*}}) outs({{.*}})
  hivm.hir.vmulextui ins(%i, %i : !i, !i) outs(%i : !i)
  // CHECK: hir.vadd {note} ins({{.*}}) outs({{.*}}) temp_buffer({{.*}}) broadcast = [1]
  hivm.hir.vadd {note} ins(%a, %c : !f, !column) outs(%a : !f) temp_buffer(%t : !scratch) broadcast = [1]
  // CHECK: hir.vsub ins({{.*}}) outs({{.*}})
  hivm.hir.vsub ins(%x, %a : f32, !f) outs(%a : !f)
  // CHECK: hir.vshl ins({{.*}}) outs({{.*}})
  hivm.hir.vshl ins(%i, %n : !i, i32) outs(%i : !i)
  // CHECK: hir.vshr ins({{.*}}) outs({{.*}}) round : false
  hivm.hir.vshr ins(%i, %n : !i, i32) outs(%i : !i) round : false
  // CHECK: hir.vcast ins({{.*}}) outs({{.*}}) round_mode = <trunc> cast = <cast_signed>
  hivm.hir.vcast ins(%a : !f) outs(%i : !i) round_mode = <trunc> cast = <cast_signed>
  // CHECK: hir.vcmp ins({{.*}}) outs({{.*}}) compare_mode = <lt>
  hivm.hir.vcmp ins(%a, %x : !f, f32) outs(%m : !bits) compare_mode = <lt>
  // CHECK: hir.vsel ins({{.*}}) outs({{.*}}) temp_buffer({{.*}})
  hivm.hir.vsel ins(%m, %a, %x : !bits, !f, f32) outs(%a : !f) temp_buffer(%t : !scratch)
  return
}

// CHECK-LABEL: func.func @tensors
func.func @tensors(%a: tensor<4x8xf32>, %t: tensor<8x4xf32>, %v: tensor<4x1xf32>, %i: tensor<4x1xi32>) {
  // CHECK: hir.vexp ins({{.*}}) outs({{.*}}) transpose = [1, 0] -> tensor<8x4xf32>
  %0 = hivm.hir.vexp ins(%a : tensor<4x8xf32>) outs(%t : tensor<8x4xf32>) transpose = [1, 0] -> tensor<8x4xf32>
  // CHECK: hir.vreduce <max_with_index_left> ins({{.*}}) outs({{.*}}) reduce_dims = [1] -> tensor<4x1xf32>, tensor<4x1xi32>
  %1:2 = hivm.hir.vreduce <max_with_index_left> ins(%a : tensor<4x8xf32>) outs(%v, %i : tensor<4x1xf32>, tensor<4x1xi32>) reduce_dims = [1] -> tensor<4x1xf32>, tensor<4x1xi32>
  return
}

// CHECK-LABEL: func.func @movement
func.func @movement(%a: !f, %c: !column, %i: !i, %r: !row, %s: !short, %x: f32, %n: index,
                    %wide: memref<128xf32>, %t: memref<64x4xf32>, %m: memref<64xi1>, %count: memref<1xi64>) {
  // CHECK: hir.vbrc ins({{.*}}) outs({{.*}}) broadcast_dims = [1]
  hivm.hir.vbrc ins(%c : !column) outs(%a : !f) broadcast_dims = [1]
  // CHECK: hir.varange offset[%{{.*}}] strides[%{{.*}}, %{{.*}}] outs({{.*}})
  hivm.hir.varange offset[%n] strides[%n, %n] outs(%i : !i)
  // CHECK: hir.vtranspose ins({{.*}}) outs({{.*}}) permutation = [1, 0]
  hivm.hir.vtranspose ins(%a : !f) outs(%t : memref<64x4xf32>) permutation = [1, 0]
  // CHECK: hir.vflip ins({{.*}}) outs({{.*}}) flip_axis = 1
  hivm.hir.vflip ins(%a : !f) outs(%a : !f) flip_axis = 1
  // CHECK: hir.vinterleave ins({{.*}}) outs({{.*}}) interleave_channel_nums = 2
  hivm.hir.vinterleave ins(%r, %r : !row, !row) outs(%wide : memref<128xf32>) interleave_channel_nums = 2
  // CHECK: hir.vdeinterleave ins({{.*}}) outs({{.*}}) index_mode = <CHANNEL_1>
  hivm.hir.vdeinterleave ins(%wide : memref<128xf32>) outs(%r : !row) index_mode = <CHANNEL_1>
  // CHECK: hir.vgather ins({{.*}}) indices({{.*}}) outs({{.*}})
  hivm.hir.vgather ins(%a : !f) indices(%i : !i) outs(%a : !f)
  // CHECK: hir.vgathermask ins({{.*}}) mask({{.*}}) outs({{.*}})
  hivm.hir.vgathermask ins(%r : !row) mask(%m : memref<64xi1>) outs(%r, %count : !row, memref<1xi64>)
  // CHECK: hir.vconcat dim(0) ins({{.*}}) outs({{.*}})
  hivm.hir.vconcat dim(0) ins(%r, %r : !row, !row) outs(%wide : memref<128xf32>)
  // CHECK: hir.vpad ins({{.*}}) outs({{.*}}) low[%{{.*}}] high[3] pad_value %{{.*}} : f32
  hivm.hir.vpad ins(%r : !row) outs(%wide : memref<128xf32>) low[%n] high[3] pad_value %x : f32
  // CHECK: hir.vreduce <sum> ins({{.*}}) outs({{.*}}) reduce_dims = [1]
  hivm.hir.vreduce <sum> ins(%a : !f) outs(%c : !column) reduce_dims = [1]
  // CHECK: hir.vcumsum ins({{.*}}) outs({{.*}}) cum_dims = [0] reverse = false
  hivm.hir.vcumsum ins(%a : !f) outs(%a : !f) cum_dims = [0] reverse = false
  // CHECK: hir.vcumprod ins({{.*}}) outs({{.*}}) cum_dims = [1] reverse = true
  hivm.hir.vcumprod ins(%a : !f) outs(%a : !f) cum_dims = [1] reverse = true
  // CHECK: hir.vsort ins({{.*}}) outs({{.*}}) descending = true sort_axis = -1
  hivm.hir.vsort ins(%a : !f) outs(%a, %i : !f, !i) descending = true sort_axis = -1
  // CHECK: hir.vmulextended ins({{.*}}) outs({{.*}})
  hivm.hir.vmulextended ins(%s, %s : !short, !short) outs(%s, %s : !short, !short)
  return
}

// CHECK-LABEL: func.func @transfers
func.func @transfers(%g: !gm, %u: !ub, %x: f32, %n: index, %c: i1, %m: !bits) {
  // CHECK: hir.load ins({{.*}}) outs({{.*}}) {note} pad_mode = <PadValue> pad_value = %{{.*}} : f32 left_padding_num = %{{.*}} : index init_out_buffer = true init_condition = %{{.*}} : i1 core_type = <VECTOR>
  hivm.hir.load ins(%g : !gm) outs(%u : !ub) {note} pad_mode = <PadValue> pad_value = %x : f32 left_padding_num = %n : index init_out_buffer = true init_condition = %c : i1 core_type = <VECTOR>
  // CHECK: hir.store ins({{.*}}) outs({{.*}}) atomic = <add>
  hivm.hir.store ins(%u : !ub) outs(%g : !gm) atomic = <add>
  // CHECK: hir.copy ins({{.*}}) outs({{.*}})
  hivm.hir.copy ins(%u : !ub) outs(%u : !ub)
  // CHECK: hir.atomic_rmw ins({{.*}}) outs({{.*}}) atomic_kind = <max>
  hivm.hir.atomic_rmw ins(%u : !ub) outs(%g : !gm) atomic_kind = <max>
  // CHECK: hir.atomic_xchg ins({{.*}}) outs({{.*}}) mask({{.*}})
  hivm.hir.atomic_xchg ins(%u : !ub) outs(%g : !gm) mask(%m : !bits)
  // CHECK: hir.atomic_cas ins({{.*}}) outs({{.*}})
  hivm.hir.atomic_cas ins(%u, %u : !ub, !ub) outs(%g : !gm)
  return
}

// CHECK-LABEL: func.func @cube
func.func @cube(%g: !matrix, %a: !l1, %c: !l0c, %first: i1, %n: index, %id: i64, %bias: memref<32xf32>,
                %batch: tensor<2x32x32xf16>, %sums: tensor<2x32x32xf32>, %plain: memref<32x32xf16>) {
  // CHECK: hir.nd2nz {dst_continuous} ins({{.*}}) outs({{.*}}) init_out_buffer = false
  hivm.hir.nd2nz {dst_continuous} ins(%g : !matrix) outs(%a : !l1) init_out_buffer = false
  // CHECK: hir.mmadL1 {b_transpose} ins({{.*}}) outs({{.*}}) sync_related_args({{.*}})
  hivm.hir.mmadL1 {b_transpose} ins(%a, %a, %first, %n, %n, %n, %bias : !l1, !l1, i1, index, index, index, memref<32xf32>) outs(%c : !l0c) sync_related_args(%id, %id, %id, %id, %id, %id, %id : i64, i64, i64, i64, i64, i64, i64)
  // CHECK: hir.batchMmadL1 ins({{.*}}) outs({{.*}}) -> tensor<2x32x32xf32>
  %0 = hivm.hir.batchMmadL1 ins(%batch, %batch, %first, %n, %n, %n : tensor<2x32x32xf16>, tensor<2x32x32xf16>, i1, index, index, index) outs(%sums : tensor<2x32x32xf32>) -> tensor<2x32x32xf32>
  // CHECK: hir.fixpipe {enable_nz2nd, pre_quant = #hivm.fixpipe_pre_quant_mode<F322F16>} ins({{.*}}) outs({{.*}}) unit_flag_mode([#hivm.unit_flag<ENABLED_WITH_UPDATE>]) unit_flag_cond({{.*}})
  hivm.hir.fixpipe {enable_nz2nd, pre_quant = #hivm.fixpipe_pre_quant_mode<F322F16>} ins(%c : !l0c) outs(%g : !matrix) unit_flag_mode([#hivm.unit_flag<ENABLED_WITH_UPDATE>]) unit_flag_cond(%first)
  // CHECK: hir.nz2nd ins({{.*}}) outs({{.*}})
  hivm.hir.nz2nd ins(%a : !l1) outs(%g : !matrix)
  // CHECK: hir.convert_layout %{{.*}} output_shape [2, 2, 16, 16] {dstLayout = #hivm.data_layout<zN>, srcLayout = #hivm.data_layout<dotA_ND, transpose = false>} : (memref<32x32xf16>) -> memref<2x2x16x16xf16>
  %1 = hivm.hir.convert_layout %plain output_shape [2, 2, 16, 16] {dstLayout = #hivm.data_layout<zN>, srcLayout = #hivm.data_layout<dotA_ND, transpose = false>} : (memref<32x32xf16>) -> memref<2x2x16x16xf16>
  // CHECK: hir.Conv1dL1 {groups = 1 : i32, padding = 0 : i32} ins({{.*}}) outs({{.*}})
  hivm.hir.Conv1dL1 {groups = 1 : i32, padding = 0 : i32} ins(%a, %a, %first : !l1, !l1, i1) outs(%c : !l0c)
  // CHECK: hir.Conv2dL1 {groups = 1 : i32, padding = [1, 1]} ins({{.*}}) outs({{.*}})
  hivm.hir.Conv2dL1 {groups = 1 : i32, padding = [1, 1]} ins(%a, %a, %first : !l1, !l1, i1) outs(%c : !l0c)
  // CHECK: hir.Conv3dL1 {groups = 1 : i32, padding = 1 : i32} ins({{.*}}) outs({{.*}})
  hivm.hir.Conv3dL1 {groups = 1 : i32, padding = 1 : i32} ins(%a, %a, %first : !l1, !l1, i1) outs(%c : !l0c)
  return
}

// CHECK-LABEL: func.func @whole_products
func.func @whole_products(%g: !matrix, %n: i64, %weights: memref<4x32x32xf16>, %tokens: memref<4xi64>) {
  // CHECK: hir.matmul ins({{.*}}) outs({{.*}}) b_transpose block_sizes({{.*}}) swizzle_offset = %{{.*}} : i64
  hivm.hir.matmul ins(%g, %g : !matrix, !matrix) outs(%g : !matrix) b_transpose block_sizes(%n, %n, %n : i64, i64, i64) swizzle_offset = %n : i64
  // CHECK: hir.mix_matmul ins({{.*}}) post_vector_func_ins({{.*}}) outs({{.*}}) tiling_params = %{{.*}} : memref<4xi64>
  hivm.hir.mix_matmul ins(%g, %g : !matrix, !matrix) post_vector_func_ins(%g : !matrix) outs(%g : !matrix) tiling_params = %tokens : memref<4xi64>
  // CHECK: hir.mix_group_matmul ins({{.*}}) outs({{.*}})
  hivm.hir.mix_group_matmul ins(%weights, %g, %tokens : memref<4x32x32xf16>, !matrix, memref<4xi64>) outs(%g : !matrix)
  return
}

// CHECK-LABEL: func.func @synchronisation
func.func @synchronisation(%id: i64, %locks: memref<?xi8>, %lock: memref<1xi64>) {
  // CHECK: hir.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID7>]
  hivm.hir.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID7>]
  // CHECK: hir.wait_flag[<PIPE_MTE2>, <PIPE_V>, %{{.*}}]
  hivm.hir.wait_flag[<PIPE_MTE2>, <PIPE_V>, %id]
  // CHECK: hir.pipe_barrier[<PIPE_ALL>]
  hivm.hir.pipe_barrier[<PIPE_ALL>]
  // CHECK: hir.sync_block_set[<CUBE>, <PIPE_FIX>, <PIPE_S>] flag = 3 ffts_base_addr = %{{.*}} sync_instr_mode = <INTER_BLOCK_SYNCHRONIZATION>
  hivm.hir.sync_block_set[<CUBE>, <PIPE_FIX>, <PIPE_S>] flag = 3 ffts_base_addr = %id sync_instr_mode = <INTER_BLOCK_SYNCHRONIZATION>
  // CHECK: hir.sync_block_wait[<VECTOR>, <PIPE_FIX>, <PIPE_S>] flag = %{{.*}}
  hivm.hir.sync_block_wait[<VECTOR>, <PIPE_FIX>, <PIPE_S>] flag = %id
  // CHECK: hir.sync_block[<ALL>, 1 : i16] ffts_base_addr = %{{.*}} tcube_pipe = <PIPE_FIX> tvector_pipe = <PIPE_MTE3>
  hivm.hir.sync_block[<ALL>, 1 : i16] ffts_base_addr = %id tcube_pipe = <PIPE_FIX> tvector_pipe = <PIPE_MTE3>
  // CHECK: hir.create_sync_block_lock from %{{.*}} : from memref<?xi8> to memref<1xi64>
  %0 = hivm.hir.create_sync_block_lock from %locks : from memref<?xi8> to memref<1xi64>
  // CHECK: hir.create_sync_block_lock : memref<1xi64>
  %1 = hivm.hir.create_sync_block_lock : memref<1xi64>
  // CHECK: hir.sync_block_lock lock_var({{.*}})
  hivm.hir.sync_block_lock lock_var(%lock : memref<1xi64>)
  // CHECK: hir.sync_block_unlock lock_var({{.*}})
  hivm.hir.sync_block_unlock lock_var(%lock : memref<1xi64>)
  // CHECK: hir.free_lock_var lock_var({{.*}})
  hivm.hir.free_lock_var lock_var(%lock : memref<1xi64>)
  return
}

// CHECK-LABEL: func.func @system
func.func @system(%address: i64, %n: index, %a: !f, %p: !llvm.ptr<1>) {
  // CHECK: hir.get_block_idx -> i64
  %0 = hivm.hir.get_block_idx -> i64
  // CHECK: hir.get_block_num -> i64
  %1 = hivm.hir.get_block_num -> i64
  // CHECK: hir.get_sub_block_idx -> i64
  %2 = hivm.hir.get_sub_block_idx -> i64
  // CHECK: hir.get_sub_block_num -> i64
  %3 = hivm.hir.get_sub_block_num -> i64
  // CHECK: hir.get_sys_cnt -> i64
  %4 = hivm.hir.get_sys_cnt -> i64
  // CHECK: hir.pointer_cast({{.*}}) [%{{.*}}] : memref<?xf32, #hivm.address_space<ub>>
  %5 = hivm.hir.pointer_cast(%address, %address) [%n] : memref<?xf32, #hivm.address_space<ub>>
  // CHECK: hir.bitcast %{{.*}} : memref<4x64xf32> -> memref<4x64xi32>
  %6 = hivm.hir.bitcast %a : memref<4x64xf32> -> memref<4x64xi32>
  // CHECK: hir.load_scalar %{{.*}} : !llvm.ptr<1> -> i64
  %7 = hivm.hir.load_scalar %p : !llvm.ptr<1> -> i64
  // CHECK: hir.set_ffts_base_addr %{{.*}}
  hivm.hir.set_ffts_base_addr %address
  // CHECK: hir.set_mask_norm
  hivm.hir.set_mask_norm
  // CHECK: hir.set_ctrl true at ctrl[48]
  hivm.hir.set_ctrl true at ctrl[48]
  // CHECK: hir.set_atomic kind = <add>[type = f32]
  hivm.hir.set_atomic kind = <add>[type = f32]
  // CHECK: hir.dcci(<all_cache_lines>, <out>)
  hivm.hir.dcci(<all_cache_lines>, <out>)
  // CHECK: hir.init_debug
  hivm.hir.init_debug
  // CHECK: hir.debug {debugtype = "print", hex = false, prefix = "hivm.hir.vadd, // }"} %{{.*}} : {{.*}}
  hivm.hir.debug {debugtype = "print", hex = false, prefix = "hivm.hir.vadd, // }"} %a : !f
  // CHECK: hir.finish_debug
  hivm.hir.finish_debug
  return
}

// CHECK-LABEL: func.func @external
func.func @external(%x: memref<?xf32>, %i: tensor<8xi64>, %a: tensor<8xf32>, %m: tensor<8xi1>, %n: i32) {
  // CHECK: hir.gather_load ins({{.*}}) outs({{.*}}) -> tensor<8xf32>
  %0 = hivm.hir.gather_load ins(%x : memref<?xf32>, %i : tensor<8xi64>, %n : i32, %m : tensor<8xi1>, %a : tensor<8xf32>) outs(%a : tensor<8xf32>) -> tensor<8xf32>
  // CHECK: hir.scatter_store ins({{.*}}) outs({{.*}})
  hivm.hir.scatter_store ins(%i : tensor<8xi64>, %a : tensor<8xf32>, %n : i32) outs(%x : memref<?xf32>)
  // CHECK: hir.indirect_store ins({{.*}}) outs({{.*}})
  hivm.hir.indirect_store ins(%a : tensor<8xf32>, %i : tensor<8xi64>, %m : tensor<8xi1>) outs(%x : memref<?xf32>)
  // CHECK: hir.custom {hivm.pipe = #hivm.pipe<PIPE_V>, hivm.tcore_type = #hivm.tcore_type<VECTOR>, hivm.vf_mode = #hivm.vf_mode<SIMD>, symbol = "f"} "my_op" ins({{.*}}) outs({{.*}}) -> tensor<8xf32>
  %1 = hivm.hir.custom {hivm.pipe = #hivm.pipe<PIPE_V>, hivm.tcore_type = #hivm.tcore_type<VECTOR>, hivm.vf_mode = #hivm.vf_mode<SIMD>, symbol = "f"} "my_op" ins(%x, %n : memref<?xf32>, i32) outs(%a : tensor<8xf32>) -> tensor<8xf32>
  // CHECK: hir.custom_macro {hivm.pipe_in = #hivm.pipe<PIPE_MTE2>, hivm.pipe_out = #hivm.pipe<PIPE_V>, hivm.tcore_type = #hivm.tcore_type<VECTOR>, hivm.vf_mode = #hivm.vf_mode<SIMD>, symbol = "f"} "my_op" outs({{.*}})
  hivm.hir.custom_macro {hivm.pipe_in = #hivm.pipe<PIPE_MTE2>, hivm.pipe_out = #hivm.pipe<PIPE_V>, hivm.tcore_type = #hivm.tcore_type<VECTOR>, hivm.vf_mode = #hivm.vf_mode<SIMD>, symbol = "f"} "my_op" outs(%x : memref<?xf32>)
  return
}
