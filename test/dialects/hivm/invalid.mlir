// RUN: tilenpu-opt %s --split-input-file --verify-diagnostics

func.func @illegal_element_type(%b: memref<4x64xbf16>) {
  // expected-error @+1 {{does not take bf16 for 'src', only i16, i32, i64, f16, f32}}
  hivm.hir.vadd ins(%b, %b : memref<4x64xbf16>, memref<4x64xbf16>) outs(%b : memref<4x64xbf16>)
  return
}

// -----

func.func @mixed_element_types(%f: memref<4x64xf32>, %h: memref<4x64xf16>) {
  // expected-error @+1 {{needs operands of one element type, but has f32 and f16}}
  hivm.hir.vadd ins(%f, %h : memref<4x64xf32>, memref<4x64xf16>) outs(%f : memref<4x64xf32>)
  return
}

// -----

func.func @too_few_inputs(%f: memref<4x64xf32>) {
  // expected-error @+1 {{needs 2 'src' operands, but has 1}}
  hivm.hir.vadd ins(%f : memref<4x64xf32>) outs(%f : memref<4x64xf32>)
  return
}

// -----

func.func @scalar_output(%f: memref<4x64xf32>, %x: f32) {
  // expected-error @+1 {{'dst' must be a ranked tensor or memref, but has type f32}}
  hivm.hir.vexp ins(%f : memref<4x64xf32>) outs(%x : f32)
  return
}

// -----

func.func @scalar_first(%x: f32, %f: memref<4x64xf32>) {
  // expected-error @+1 {{cannot take a scalar as input 0}}
  hivm.hir.vadd ins(%x, %f : f32, memref<4x64xf32>) outs(%f : memref<4x64xf32>)
  return
}

// -----

func.func @only_scalars(%x: f32, %f: memref<4x64xf32>) {
  // expected-error @+1 {{needs a tensor or memref among its inputs}}
  hivm.hir.vsub ins(%x, %x : f32, f32) outs(%f : memref<4x64xf32>)
  return
}

// -----

func.func @undeclared_broadcast(%f: memref<4x64xf32>, %c: memref<4x1xf32>) {
  // expected-error @+1 {{needs 'src' of shape [4, 64], but it has [4, 1]}}
  hivm.hir.vadd ins(%f, %c : memref<4x64xf32>, memref<4x1xf32>) outs(%f : memref<4x64xf32>)
  return
}

// -----

func.func @broadcast_axis(%f: memref<4x64xf32>, %c: memref<4x1xf32>) {
  // expected-error @+1 {{needs distinct axes below the rank 2 in 'broadcast', but has [2]}}
  hivm.hir.vadd ins(%f, %c : memref<4x64xf32>, memref<4x1xf32>) outs(%f : memref<4x64xf32>) broadcast = [2]
  return
}

// -----

func.func @cannot_broadcast(%f: memref<4x64xf32>, %c: memref<4x1xf32>, %m: memref<4x64xi1>) {
  // expected-error @+1 {{cannot broadcast its inputs}}
  hivm.hir.vcmp ins(%f, %c : memref<4x64xf32>, memref<4x1xf32>) outs(%m : memref<4x64xi1>) broadcast = [1]
  return
}

// -----

func.func @broadcast_and_transpose(%f: memref<4x64xf32>) {
  // expected-error @+1 {{cannot both broadcast and transpose}}
  hivm.hir.vexp ins(%f : memref<4x64xf32>) outs(%f : memref<4x64xf32>) broadcast = [0] transpose = [1, 0]
  return
}

// -----

func.func @missing_result(%t: tensor<8xf32>) {
  // expected-error @+1 {{must have a result for each tensor in 'outs': tensor<8xf32>}}
  hivm.hir.vexp ins(%t : tensor<8xf32>) outs(%t : tensor<8xf32>)
  return
}

// -----

func.func @vector_op_on_gm(%gm: memref<4x64xf32, #hivm.address_space<gm>>, %ub: memref<4x64xf32, #hivm.address_space<ub>>) {
  // expected-error @+1 {{needs 'src' in ub, but it is in gm}}
  hivm.hir.vexp ins(%gm : memref<4x64xf32, #hivm.address_space<gm>>) outs(%ub : memref<4x64xf32, #hivm.address_space<ub>>)
  return
}

// -----

func.func @load_from_ub(%ub: memref<4x64xf32, #hivm.address_space<ub>>) {
  // expected-error @+1 {{needs 'src' in gm, but it is in ub}}
  hivm.hir.load ins(%ub : memref<4x64xf32, #hivm.address_space<ub>>) outs(%ub : memref<4x64xf32, #hivm.address_space<ub>>)
  return
}

// -----

func.func @store_from_l1(%l1: memref<4x64xf32, #hivm.address_space<cbuf>>, %gm: memref<4x64xf32, #hivm.address_space<gm>>) {
  // expected-error @+1 {{needs 'src' in ub, but it is in cbuf}}
  hivm.hir.store ins(%l1 : memref<4x64xf32, #hivm.address_space<cbuf>>) outs(%gm : memref<4x64xf32, #hivm.address_space<gm>>)
  return
}

// -----

func.func @no_path_from_l1_to_ub(%ub: memref<4x64xf32, #hivm.address_space<ub>>, %l1: memref<4x64xf32, #hivm.address_space<cbuf>>) {
  // expected-error @+1 {{needs 'src' in ub, but it is in cbuf}}
  hivm.hir.copy ins(%l1 : memref<4x64xf32, #hivm.address_space<cbuf>>) outs(%ub : memref<4x64xf32, #hivm.address_space<ub>>)
  return
}

// -----

func.func @no_path_from_l0c_to_l0a(%f: memref<4x64xf32>, %l0a: memref<4x64xf32, #hivm.address_space<ca>>) {
  // expected-error @+1 {{needs 'dst' in gm or cbuf or ub, but it is in ca}}
  hivm.hir.fixpipe ins(%f : memref<4x64xf32>) outs(%l0a : memref<4x64xf32, #hivm.address_space<ca>>)
  return
}

// -----

func.func @negative_stride(%back: memref<64xf32, strided<[-1], offset: 63>, #hivm.address_space<ub>>, %r: memref<64xf32>) {
  // expected-error @+1 {{cannot step backwards through 'src': axis 0 has stride=-1}}
  hivm.hir.vexp ins(%back : memref<64xf32, strided<[-1], offset: 63>, #hivm.address_space<ub>>) outs(%r : memref<64xf32>)
  return
}

// -----

func.func @overlapping_output(%r: memref<64xf32>, %same: memref<64xf32, strided<[0]>, #hivm.address_space<ub>>) {
  // expected-error @+1 {{cannot write 'dst' with a stride of 0 on axis 0}}
  hivm.hir.vexp ins(%r : memref<64xf32>) outs(%same : memref<64xf32, strided<[0]>, #hivm.address_space<ub>>)
  return
}

// -----

func.func @gaps_in_l0c(%gaps: memref<4x64xf32, strided<[128, 2]>>, %gm: memref<4x64xf32, #hivm.address_space<gm>>) {
  // expected-error @+1 {{needs a last stride of 1 in 'src', but it is 2}}
  hivm.hir.fixpipe ins(%gaps : memref<4x64xf32, strided<[128, 2]>>) outs(%gm : memref<4x64xf32, #hivm.address_space<gm>>)
  return
}

// -----

func.func @small_scratch(%f: memref<4x64xf32>, %c: memref<4x1xf32>, %s: memref<8xf32>) {
  // expected-error @+1 {{needs a 'temp_buffer' of 256 bytes, but has one of 32}}
  hivm.hir.vadd ins(%f, %c : memref<4x64xf32>, memref<4x1xf32>) outs(%f : memref<4x64xf32>) temp_buffer(%s : memref<8xf32>) broadcast = [1]
  return
}

// -----

func.func @no_such_cast(%h: memref<4x64xf16>, %b: memref<4x64xbf16>) {
  // expected-error @+1 {{cannot convert f16 to bf16, only to i4, i8}}
  hivm.hir.vcast ins(%h : memref<4x64xf16>) outs(%b : memref<4x64xbf16>)
  return
}

// -----

func.func @unsigned_source(%i: memref<8xi32>, %f: memref<8xf32>) {
  // expected-error @+1 {{cannot convert from ui32}}
  hivm.hir.vcast ins(%i : memref<8xi32>) outs(%f : memref<8xf32>) cast = <cast_unsigned>
  return
}

// -----

func.func @no_such_rounding(%f: memref<4x64xf32>, %i: memref<4x64xi32>) {
  // expected-error @+1 {{cannot convert f32 to i32 by 'odd', only by rint, round, floor, ceil, trunc}}
  hivm.hir.vcast ins(%f : memref<4x64xf32>) outs(%i : memref<4x64xi32>) round_mode = <odd>
  return
}

// -----

func.func @compare_into_floats(%f: memref<4x64xf32>) {
  // expected-error @+1 {{does not take f32 for 'dst', only i1, i8}}
  hivm.hir.vcmp ins(%f, %f : memref<4x64xf32>, memref<4x64xf32>) outs(%f : memref<4x64xf32>)
  return
}

// -----

func.func @float_condition(%f: memref<4x64xf32>) {
  // expected-error @+1 {{does not take f32 for 'the condition', only i1, i8}}
  hivm.hir.vsel ins(%f, %f, %f : memref<4x64xf32>, memref<4x64xf32>, memref<4x64xf32>) outs(%f : memref<4x64xf32>)
  return
}

// -----

func.func @reduce_nothing(%f: memref<4x64xf32>) {
  // expected-error @+1 {{needs an axis in 'reduce_dims'}}
  hivm.hir.vreduce <sum> ins(%f : memref<4x64xf32>) outs(%f : memref<4x64xf32>) reduce_dims = []
  return
}

// -----

func.func @reduce_keeps_axis(%f: memref<4x64xf32>) {
  // expected-error @+1 {{needs 'dst' of shape [4, 1], but it has [4, 64]}}
  hivm.hir.vreduce <sum> ins(%f : memref<4x64xf32>) outs(%f : memref<4x64xf32>) reduce_dims = [1]
  return
}

// -----

func.func @reduce_without_index(%f: memref<4x64xf32>, %c: memref<4x1xf32>) {
  // expected-error @+1 {{needs 2 'dst' operands, but has 1}}
  hivm.hir.vreduce <max_with_index_left> ins(%f : memref<4x64xf32>) outs(%c : memref<4x1xf32>) reduce_dims = [1]
  return
}

// -----

func.func @bitwise_floats(%f: memref<4x64xf32>, %c: memref<4x1xf32>) {
  // expected-error @+1 {{does not take f32 for 'a bitwise reduction'}}
  hivm.hir.vreduce <xori> ins(%f : memref<4x64xf32>) outs(%c : memref<4x1xf32>) reduce_dims = [1]
  return
}

// -----

func.func @stray_indices(%f: memref<4x64xf32>, %i: memref<4x64xi32>, %c: memref<4x1xf32>) {
  // expected-error @+1 {{takes 'indices' only for a reduction with an index}}
  hivm.hir.vreduce <sum> ins(%f : memref<4x64xf32>) indices(%i : memref<4x64xi32>) outs(%c : memref<4x1xf32>) reduce_dims = [1]
  return
}

// -----

func.func @scan_two_axes(%f: memref<4x64xf32>) {
  // expected-error @+1 {{needs exactly one axis in 'cum_dims'}}
  hivm.hir.vcumsum ins(%f : memref<4x64xf32>) outs(%f : memref<4x64xf32>) cum_dims = [0, 1] reverse = false
  return
}

// -----

func.func @sort_first_axis(%f: memref<4x64xf32>) {
  // expected-error @+1 {{sorts only along the last axis}}
  hivm.hir.vsort ins(%f : memref<4x64xf32>) outs(%f : memref<4x64xf32>) descending = false sort_axis = 0
  return
}

// -----

func.func @sort_three_outputs(%f: memref<4x64xf32>, %i: memref<4x64xi32>) {
  // expected-error @+1 {{needs an output for values, and at most one for indices}}
  hivm.hir.vsort ins(%f : memref<4x64xf32>) outs(%f, %i, %i : memref<4x64xf32>, memref<4x64xi32>, memref<4x64xi32>) descending = false sort_axis = 1
  return
}

// -----

func.func @fill_with_axes(%x: f32, %f: memref<4x64xf32>) {
  // expected-error @+1 {{takes no 'broadcast_dims' with a scalar}}
  hivm.hir.vbrc ins(%x : f32) outs(%f : memref<4x64xf32>) broadcast_dims = [0]
  return
}

// -----

func.func @repeat_without_axes(%c: memref<4x1xf32>, %f: memref<4x64xf32>) {
  // expected-error @+1 {{needs 'broadcast_dims' to repeat a tile}}
  hivm.hir.vbrc ins(%c : memref<4x1xf32>) outs(%f : memref<4x64xf32>)
  return
}

// -----

func.func @repeat_into_l1(%c: memref<4x1xf32>, %l1: memref<4x64xf32, #hivm.address_space<cbuf>>) {
  // expected-error @+1 {{can fill cbuf only with a scalar}}
  hivm.hir.vbrc ins(%c : memref<4x1xf32>) outs(%l1 : memref<4x64xf32, #hivm.address_space<cbuf>>) broadcast_dims = [1]
  return
}

// -----

func.func @arange_strides(%n: index, %i: memref<4x64xi32>) {
  // expected-error @+1 {{needs 2 'strides' operands, but has 1}}
  hivm.hir.varange strides[%n] outs(%i : memref<4x64xi32>)
  return
}

// -----

func.func @not_a_permutation(%f: memref<4x64xf32>) {
  // expected-error @+1 {{needs a permutation of 2 axes in 'permutation', but has [0, 0]}}
  hivm.hir.vtranspose ins(%f : memref<4x64xf32>) outs(%f : memref<4x64xf32>) permutation = [0, 0]
  return
}

// -----

func.func @rotate_axes(%cube: memref<2x4x8xf32>) {
  // expected-error @+1 {{must swap exactly two axes}}
  hivm.hir.vtranspose ins(%cube : memref<2x4x8xf32>) outs(%cube : memref<2x4x8xf32>) permutation = [1, 2, 0]
  return
}

// -----

func.func @uneven_channels(%odd: memref<7xf32>, %s: memref<8xf32>) {
  // expected-error @+1 {{cannot divide 7 elements among 2 channels}}
  hivm.hir.vdeinterleave ins(%odd : memref<7xf32>) outs(%s : memref<8xf32>) index_mode = <CHANNEL_0>
  return
}

// -----

func.func @no_channels(%s: memref<8xf32>) {
  // expected-error @+1 {{needs an axis, and at least one channel}}
  hivm.hir.vdeinterleave ins(%s : memref<8xf32>) outs(%s : memref<8xf32>) channel_num = 0 index_mode = <CHANNEL_0>
  return
}

// -----

func.func @missing_channel(%s: memref<8xf32>) {
  // expected-error @+1 {{has no channel 1}}
  hivm.hir.vdeinterleave ins(%s : memref<8xf32>) outs(%s : memref<8xf32>) channel_num = 1 index_mode = <CHANNEL_1>
  return
}

// -----

func.func @concatenated_size(%s: memref<8xf32>, %r: memref<64xf32>) {
  // expected-error @+1 {{needs 'dst' of shape [16], but it has [64]}}
  hivm.hir.vconcat dim(0) ins(%s, %s : memref<8xf32>, memref<8xf32>) outs(%r : memref<64xf32>)
  return
}

// -----

func.func @concatenate_nothing(%r: memref<64xf32>) {
  // expected-error @+1 {{needs an input}}
  hivm.hir.vconcat dim(0) ins( : ) outs(%r : memref<64xf32>)
  return
}

// -----

func.func @padded_size(%s: memref<8xf32>, %r: memref<64xf32>, %x: f32) {
  // expected-error @+1 {{needs 'dst' of shape [11], but it has [64]}}
  hivm.hir.vpad ins(%s : memref<8xf32>) outs(%r : memref<64xf32>) low[1] high[2] pad_value %x : f32
  return
}

// -----

func.func @pad_amounts(%s: memref<8xf32>, %r: memref<64xf32>, %x: f32) {
  // expected-error @+1 {{needs an amount an axis in 'low'}}
  hivm.hir.vpad ins(%s : memref<8xf32>) outs(%r : memref<64xf32>) low[1, 1] high[2] pad_value %x : f32
  return
}

// -----

func.func @negative_padding(%s: memref<8xf32>, %odd: memref<7xf32>, %x: f32) {
  // expected-error @+1 {{cannot pad by less than 0}}
  hivm.hir.vpad ins(%s : memref<8xf32>) outs(%odd : memref<7xf32>) low[-1] high[0] pad_value %x : f32
  return
}

// -----

func.func @load_other_shape(%f: memref<4x64xf32>, %c: memref<4x1xf32>) {
  // expected-error @+1 {{needs 'dst' of shape [4, 64], but it has [4, 1]}}
  hivm.hir.load ins(%f : memref<4x64xf32>) outs(%c : memref<4x1xf32>)
  return
}

// -----

func.func @pad_without_value(%gm: memref<4x64xf32, #hivm.address_space<gm>>, %ub: memref<4x64xf32, #hivm.address_space<ub>>) {
  // expected-error @+1 {{needs a 'pad_value' for this 'pad_mode'}}
  hivm.hir.load ins(%gm : memref<4x64xf32, #hivm.address_space<gm>>) outs(%ub : memref<4x64xf32, #hivm.address_space<ub>>) pad_mode = <PadValue>
  return
}

// -----

func.func @fill_without_value(%gm: memref<4x64xf32, #hivm.address_space<gm>>, %ub: memref<4x64xf32, #hivm.address_space<ub>>) {
  // expected-error @+1 {{needs a 'pad_value' for 'init_out_buffer'}}
  hivm.hir.load ins(%gm : memref<4x64xf32, #hivm.address_space<gm>>) outs(%ub : memref<4x64xf32, #hivm.address_space<ub>>) init_out_buffer = true
  return
}

// -----

func.func @nd2nz_of_fractals(%r: memref<1x1x4x64xf32>, %f: memref<4x64xf32>) {
  // expected-error @+1 {{needs 'src' of rank 2 or 3, but it has rank 4}}
  hivm.hir.nd2nz ins(%r : memref<1x1x4x64xf32>) outs(%f : memref<4x64xf32>)
  return
}

// -----

func.func @narrow_accumulator(%h: memref<4x64xf16>, %p: i1, %n: index) {
  // expected-error @+1 {{does not take f16 for 'c', only f32}}
  hivm.hir.mmadL1 ins(%h, %h, %p, %n, %n, %n : memref<4x64xf16>, memref<4x64xf16>, i1, index, index, index) outs(%h : memref<4x64xf16>)
  return
}

// -----

func.func @few_sync_arguments(%h: memref<4x64xf16>, %p: i1, %n: index, %f: memref<4x64xf32>, %id: i64) {
  // expected-error @+1 {{needs 7 'sync_related_args' or none, but has 1}}
  hivm.hir.mmadL1 ins(%h, %h, %p, %n, %n, %n : memref<4x64xf16>, memref<4x64xf16>, i1, index, index, index) outs(%f : memref<4x64xf32>) sync_related_args(%id : i64)
  return
}

// -----

func.func @fixpipe_without_quant(%f: memref<4x64xf32>, %h: memref<4x64xf16>) {
  // expected-error @+1 {{cannot convert f32 to f16 with 'pre_quant' NO_QUANT}}
  hivm.hir.fixpipe ins(%f : memref<4x64xf32>) outs(%h : memref<4x64xf16>)
  return
}

// -----

func.func @matmul_depth(%f: memref<4x64xf32>) {
  // expected-error @+1 {{needs 'b' of shape [64, 64], but it has [4, 64]}}
  hivm.hir.matmul ins(%f, %f : memref<4x64xf32>, memref<4x64xf32>) outs(%f : memref<4x64xf32>)
  return
}

// -----

func.func @no_groups(%h: memref<4x64xf16>, %p: i1, %f: memref<4x64xf32>) {
  // expected-error @+1 {{needs at least one group}}
  hivm.hir.Conv1dL1 {groups = 0 : i32, padding = 0 : i32} ins(%h, %h, %p : memref<4x64xf16>, memref<4x64xf16>, i1) outs(%f : memref<4x64xf32>)
  return
}

// -----

func.func @atomic_on_ub(%ub: memref<4x64xf32, #hivm.address_space<ub>>) {
  // expected-error @+1 {{needs 'dst' in gm}}
  hivm.hir.atomic_xchg ins(%ub : memref<4x64xf32, #hivm.address_space<ub>>) outs(%ub : memref<4x64xf32, #hivm.address_space<ub>>)
  return
}

// -----

func.func @atomic_without_kind(%ub: memref<4x64xf32, #hivm.address_space<ub>>, %gm: memref<4x64xf32, #hivm.address_space<gm>>) {
  // expected-error @+1 {{needs an 'atomic_kind' other than none}}
  hivm.hir.atomic_rmw ins(%ub : memref<4x64xf32, #hivm.address_space<ub>>) outs(%gm : memref<4x64xf32, #hivm.address_space<gm>>) atomic_kind = <none>
  return
}

// -----

func.func @flag_on_all_pipes() {
  // expected-error @+1 {{cannot name PIPE_ALL}}
  hivm.hir.set_flag[<PIPE_ALL>, <PIPE_V>, <EVENT_ID0>]
  return
}

// -----

func.func @flag_without_id() {
  // expected-error @+1 {{needs either a static or a dynamic event id}}
  "hivm.hir.set_flag"() <{set_pipe = #hivm.pipe<PIPE_V>, wait_pipe = #hivm.pipe<PIPE_S>}> : () -> ()
  return
}

// -----

func.func @barrier_without_pipe() {
  // expected-error @+1 {{needs 'tvector_pipe' for ALL_VECTOR}}
  hivm.hir.sync_block[<ALL_VECTOR>]
  return
}

// -----

func.func @barrier_with_stray_pipe() {
  // expected-error @+1 {{takes no 'tcube_pipe' for BARRIER_CUBE}}
  hivm.hir.sync_block[<BARRIER_CUBE>] tcube_pipe = <PIPE_FIX>
  return
}

// -----

func.func @lock_of_floats(%s: memref<8xf32>) {
  // expected-error @+1 {{'lock_var' must be a 1-D memref of i64}}
  hivm.hir.sync_block_lock lock_var(%s : memref<8xf32>)
  return
}

// -----

func.func @no_address() {
  // expected-error @+1 {{needs an address}}
  %0 = hivm.hir.pointer_cast() : memref<8xf32>
  return
}

// -----

func.func @missing_size(%id: i64) {
  // expected-error @+1 {{needs 1 'dynamic_sizes' operands, but has 0}}
  %0 = hivm.hir.pointer_cast(%id) : memref<?xf32>
  return
}

// -----

func.func @bitcast_width(%s: memref<8xf32>) {
  // expected-error @+1 {{cannot change the element width, from f32 to f16}}
  %0 = hivm.hir.bitcast %s : memref<8xf32> -> memref<8xf16>
  return
}

// -----

func.func @bitcast_shape(%s: memref<8xf32>) {
  // expected-error @+1 {{can change only the element type}}
  %0 = hivm.hir.bitcast %s : memref<8xf32> -> memref<2x4xi32>
  return
}

// -----

func.func @control_bit() {
  // expected-error @+1 {{needs a bit of a 64-bit register, but has 64}}
  hivm.hir.set_ctrl true at ctrl[64]
  return
}

// -----

func.func @debug_without_prefix(%x: f32) {
  // expected-error @+1 {{requires the attribute 'prefix'}}
  hivm.hir.debug {debugtype = "print", hex = false} %x : f32
  return
}

// -----

func.func @debug_attribute_kind(%x: f32) {
  // expected-error @+1 {{attribute 'hex' must be true or false, but is 3 : i64}}
  hivm.hir.debug {debugtype = "print", hex = 3, prefix = ""} %x : f32
  return
}

// -----

func.func @debug_type(%x: f32) {
  // expected-error @+1 {{needs a 'debugtype' of print or assert, but has 'dump'}}
  hivm.hir.debug {debugtype = "dump", hex = false, prefix = ""} %x : f32
  return
}

// -----

func.func @split_to_global_memory(%c: memref<1x2x16x16xf32, #hivm.address_space<cc>>, %y: memref<16x16xf32, #hivm.address_space<gm>>) {
  // expected-error @+1 {{needs 'dst' in ub for 'dual_dst_mode'}}
  hivm.hir.fixpipe {enable_nz2nd} ins(%c : memref<1x2x16x16xf32, #hivm.address_space<cc>>) outs(%y : memref<16x16xf32, #hivm.address_space<gm>>) dual_dst_mode = <ROW_SPLIT>
  return
}

// -----

func.func @halves_of_two_shapes(%a: memref<8xi32>, %b: memref<4xi32>) {
  // expected-error @+1 {{needs 'dst' of shape [8], but it has [4]}}
  hivm.hir.vmulext ins(%a, %a : memref<8xi32>, memref<8xi32>) outs(%a, %b : memref<8xi32>, memref<4xi32>)
  return
}

// -----

// expected-error @+1 {{unknown attribute '#hivm.adress_space'}}
func.func private @misspelt(memref<8xf32, #hivm.adress_space<ub>>)

// -----

// expected-error @+1 {{expected a number in #hivm.tightly_coupled_buffer}}
module attributes {hivm.buffer = #hivm.tightly_coupled_buffer<first>} {}

// -----

func.func @op_that_looks_like_an_attribute() {
  // expected-error @+1 {{malformed op}}
  hivm.hir.set_mask_norm = 0
}

// -----

func.func @array_of_odd_integers(%a: memref<8xf32>) {
  // expected-error @+1 {{attribute 'broadcast' must be an array of i64}}
  hivm.hir.vabs {broadcast = array<i128>} ins(%a : memref<8xf32>) outs(%a : memref<8xf32>)
  return
}

// -----

func.func @scratch_of_indices(%f: memref<4x64xf32>, %c: memref<4x1xf32>, %s: memref<32xindex>) {
  // expected-error @below {{needs buffers of integers or floats, not of index}}
  hivm.hir.vadd ins(%f, %c : memref<4x64xf32>, memref<4x1xf32>) outs(%f : memref<4x64xf32>)
      temp_buffer(%s : memref<32xindex>) broadcast = [1]
  return
}

// -----

func.func @f(%signal: memref<1xi64>, %one: i64) {
  // expected-error @below {{does not have the types of aclshmem_int64_p}}
  hivm.hir.custom {hivm.is_distributed} "dist.aclshmem_int64_p" ins(%signal, %one : memref<1xi64>, i64)
  return
}

// -----

func.func @f(%signal: memref<1xi16>, %one: i16, %rank: i32) {
  // expected-error @below {{needs a signal of i32 or i64, not i16}}
  hivm.hir.custom {hivm.is_distributed} "dist.aclshmem_int16_p" ins(%signal, %one, %rank : memref<1xi16>, i16, i32)
  return
}
