"""Kernels in linalg and hfusion, run with the checker on and compared with NumPy."""

import re

import numpy as np
import pytest

import tilenpu

ELEMENTS = {"float32": "f32", "float16": "f16", "int32": "i32", "int8": "i8", "bool": "i1"}
X = np.random.default_rng(0).standard_normal((8, 16)).astype(np.float32)
I = np.random.default_rng(1).integers(0, 8, (8, 16)).astype(np.int32)  # noqa: E741


def shaped(array):
    return "x".join([*map(str, array.shape), ELEMENTS[array.dtype.name]])


def launch(body, *arrays, grid=1, declarations="", **scalars):
    """The arrays are %m0, %m1 and so on, and the scalars are indices."""
    arguments = [f"%m{k}: memref<{shaped(array)}>" for k, array in enumerate(arrays)]
    arguments += [f"%{name}_: i32" for name in scalars]
    arguments += [f"%{name}: i32" for name in ("gx", "gy", "gz", "px", "py", "pz")]
    casts = [f"%{name} = arith.index_cast %{name}_ : i32 to index" for name in scalars]
    constants = [f"%c{k} = arith.constant {k} : index" for k in (0, 1, 2, 4, 8, 16)]
    lines = "\n".join([*casts, *constants, body])
    program = tilenpu.compile(
        f"""{declarations}
        func.func @kernel({", ".join(arguments)}) attributes {{global_kernel = "local"}} {{
        {lines}
        return }}""",
        cache=False,
    )
    with tilenpu.device(check=True):
        program.launch(grid, *arrays, *scalars.values())
    return program


def check(body, inputs, *expected, declarations=""):
    """Input k is %xk, of type Tk. Result k is %rk, of type Rk, of which %ek is an empty one."""
    outputs = [np.zeros_like(each) for each in expected]
    lines = [
        f"%x{k} = bufferization.to_tensor %m{k} restrict : memref<{shaped(each)}>"
        for k, each in enumerate(inputs)
    ]
    lines += [f"%e{k} = tensor.empty() : R{k}" for k in range(len(outputs))]
    lines.append(body)
    lines += [
        f"bufferization.materialize_in_destination %r{k} in writable %m{len(inputs) + k}"
        f" : (R{k}, memref<{shaped(each)}>) -> ()"
        for k, each in enumerate(outputs)
    ]
    arrays = {"T": inputs, "R": outputs}
    text = re.sub(
        r"\b([TR])(\d)\b", lambda m: f"tensor<{shaped(arrays[m[1]][int(m[2])])}>", "\n".join(lines)
    )
    program = launch(text, *inputs, *outputs, declarations=declarations)
    for output, wanted in zip(outputs, expected, strict=True):
        tolerance = 1e-5 if output.dtype == np.float32 else 0
        np.testing.assert_allclose(output, wanted, tolerance, tolerance)
    return program


def generic(loops, maps, kinds):
    spelled = ", ".join(f"affine_map<({loops}) -> ({each})>" for each in maps)
    iterators = ", ".join('"reduction"' if kind == "r" else '"parallel"' for kind in kinds)
    return f"linalg.generic {{indexing_maps = [{spelled}], iterator_types = [{iterators}]}}"


class TestGenerics:
    def test_transposed_and_broadcast_operands_with_indices(self):
        check(
            f"""%r0 = {generic("i, j", ["j, i", "j", "i, j"], "pp")}
            ins(%x0, %x1 : T0, T1) outs(%e0 : R0) {{ ^bb0(%a: f32, %b: f32, %o: f32):
              %i = linalg.index 0 : index
              %n = arith.index_cast %i : index to i32
              %f = arith.sitofp %n : i32 to f32
              %p = arith.mulf %a, %b : f32
              %s = arith.addf %p, %f : f32
              linalg.yield %s : f32 }} -> R0""",
            [X, X[:, 0].copy()],
            np.ascontiguousarray(X.T * X[:, 0] + np.arange(16, dtype=np.float32)[:, None]),
        )

    def test_a_window_is_reduced_onto_its_initial_value(self):
        row = X.ravel()[:34].copy()
        windows = np.lib.stride_tricks.sliding_window_view(row, 4)[::2]
        check(
            f"""%r0 = {generic("i, k", ["2 * i + k", "k", "i"], "pr")}
            ins(%x0, %x1 : T0, T1) outs(%x2 : T2) {{ ^bb0(%a: f32, %w: f32, %o: f32):
              %p = arith.mulf %a, %w : f32
              %s = arith.addf %p, %o : f32
              linalg.yield %s : f32 }} -> R0""",
            [row, X[1, :4].copy(), X[2]],
            windows @ X[1, :4] + X[2],
        )

    def test_a_contraction_of_any_layout_is_a_dot(self):
        a, b = X.reshape(16, 2, 4), X[::-1].reshape(8, 16).copy()
        initial = X[:4].reshape(2, 8, 4)
        program = check(
            f"""%r0 = {generic("p, n, q, k", ["k, p, q", "n, k", "p, n, q"], "pppr")}
            ins(%x0, %x1 : T0, T1) outs(%x2 : T2) {{ ^bb0(%a: f32, %b: f32, %o: f32):
              %p = arith.mulf %a, %b : f32
              %s = arith.addf %o, %p : f32
              linalg.yield %s : f32 }} -> R0""",
            [a, b, initial],
            np.ascontiguousarray(np.einsum("kpq,nk->pnq", a, b) + initial),
        )
        assert "tile.dot" in program.ir("tile")

    def test_the_first_of_equal_maxima_wins(self):
        program = check(
            f"""%low = arith.constant dense<-1> : R0
            %r0, %r1 = {generic("i, j", ["i, j", "i", "i"], "pr")}
            ins(%x0 : T0) outs(%low, %low : R0, R1) {{ ^bb0(%a: i32, %best: i32, %at: i32):
              %j = linalg.index 1 : index
              %n = arith.index_cast %j : index to i32
              %max = arith.maxsi %a, %best : i32
              %wins = arith.cmpi sgt, %a, %best : i32
              %where = arith.select %wins, %n, %at : i32
              linalg.yield %max, %where : i32, i32 }} -> (R0, R1)""",
            [I],
            I.max(1),
            I.argmax(1).astype(np.int32),
        )
        assert "tile.reduce" in program.ir("tile")

    def test_a_reduction_that_is_not_associative_runs_in_order(self):
        program = check(
            f"""%one = arith.constant dense<1> : R0
            %r0 = {generic("i, j", ["i, j", ""], "rr")}
            ins(%x0 : T0) outs(%one : R0) {{ ^bb0(%a: i32, %o: i32):
              %d = arith.subi %a, %o : i32
              linalg.yield %d : i32 }} -> R0""",
            [I],
            np.array(I.ravel()[1::2].sum() - I.ravel()[::2].sum() + 1, np.int32),
        )
        assert "not known to be associative" in str(program.remarks[0])

    def test_axes_that_are_apart_are_reduced(self):
        cube = I.reshape(2, 8, 8)
        check(
            """%r0 = linalg.reduce {arith.addi} ins(%x0 : T0) outs(%x1 : T1) dimensions = [0, 2]""",
            [cube, I[0, :8].copy()],
            cube.sum((0, 2), np.int32) + I[0, :8],
        )

    def test_a_body_that_branches_and_looks_up(self):
        check(
            """%r0 = linalg.map ins(%x1 : T1) outs(%e0 : R0) (%k: i32, %o: f32) {
              %at = arith.index_cast %k : i32 to index
              %a = tensor.extract %x0[%at, %c2] : T0
              %is_low = arith.cmpi slt, %at, %c4 : index
              %b = scf.if %is_low -> f32 { scf.yield %a : f32 }
                   else { %n = arith.negf %a : f32  scf.yield %n : f32 }
              linalg.yield %b : f32 }""",
            [X, I],
            np.where(I < 4, X[I, 2], -X[I, 2]),
        )

    def test_an_assertion_in_a_body_is_kept(self):
        body = """%r0 = linalg.map ins(%x0 : T0) outs(%e0 : R0) (%k: i32, %o: i32) {
          %seven = arith.constant 7 : i32
          %is_small = arith.cmpi slt, %k, %seven : i32
          cf.assert %is_small, "too large"
          linalg.yield %k : i32 }"""
        with pytest.raises(tilenpu.DeviceError, match="too large"):
            check(body, [I], I)

    def test_padding_concatenation_and_slices(self):
        check(
            """%seven = arith.constant 7.0 : f32
            %r0 = tensor.pad %x0 low[1, 0] high[0, 8] { ^bb0(%i: index, %j: index):
              tensor.yield %seven : f32 } : T0 to R0
            %r1 = tensor.concat dim(0) %x0, %x0 : (T0, T0) -> R1
            %r2 = tensor.extract_slice %x0[0, 3] [8, 1] [1, 1] : T0 to R2""",
            [X],
            np.pad(X, [(1, 0), (0, 8)], constant_values=7),
            np.vstack([X, X]),
            X[:, 3].copy(),
        )


class TestHFusion:
    ALONG_AXES = """
        %r0 = hfusion.cumsum %x0 : T0 cum_dims = [1] reverse = true -> R0
        %r1 = hfusion.sort ins(%x0 : T0) descending = true sort_axis = 1 -> R1
        %r2 = hfusion.flip %x0 : T0 flip_axis = 0 -> R2
        %r3 = hfusion.gather ins(%x0, %x1 : T0, T1) outs(%e3 : R3) axis = 1 -> R3
        %even, %odd = hfusion.deinterleave %x0 channel<all> : T0 -> tensor<8x8xf32>, tensor<8x8xf32>
        %r4 = hfusion.interleave %odd, %even : tensor<8x8xf32>, tensor<8x8xf32> -> R4
        %r5, %r6 = hfusion.reduce_with_index {tie_break_left = false} <min> ins(%x1 : T1)
            outs(%e5, %e6 : R5, R6) dimensions = [1] -> R5, R6
        %r7 = hfusion.histogram %x1, 8 : T1 -> R7
        %r8 = hfusion.arange offset[%c2] strides[%c4, %c1] outs(%e8 : R8) -> R8"""

    @pytest.mark.parametrize("as_generics", [False, True])
    def test_ops_along_axes(self, as_generics, monkeypatch):
        """The generics are what whole programs get."""
        if as_generics:
            monkeypatch.setattr("tilenpu._frontends.linalg.helpers._OPS", {})
        check(
            self.ALONG_AXES,
            [X, I],
            X[:, ::-1].cumsum(1)[:, ::-1].copy(),
            -np.sort(-X),
            X[::-1].copy(),
            np.take_along_axis(X, I, 1),
            X[:, np.arange(16) ^ 1].copy(order="C"),
            I.min(1),
            15 - I[:, ::-1].argmin(1).astype(np.int32),
            np.bincount(I.ravel()).astype(np.int32),
            (2 + 4 * np.arange(8)[:, None] + np.arange(16)).astype(np.int32),
        )

    def test_elementwise_functions(self):
        big = I * 123456789
        check(
            """%half = arith.constant 0.5 : f32
            %mask = tensor.empty() : tensor<8x16xi1>
            %less = hfusion.compare {compare_fn = #hfusion.compare_fn<vlt>}
                ins(%x0, %half : T0, f32) outs(%mask : tensor<8x16xi1>) -> tensor<8x16xi1>
            %relu = hfusion.elemwise_unary {fun = #hfusion.unary_fn<relu>} ins(%x0 : T0)
                outs(%e0 : R0) -> R0
            %sum = linalg.elemwise_binary {fun = #linalg.binary_fn<add>} ins(%x0, %half : T0, f32)
                outs(%e0 : R0) -> R0
            %r0 = hfusion.select ins(%less, %relu, %sum : tensor<8x16xi1>, R0, R0)
                outs(%e0 : R0) -> R0
            %minus = hfusion.elemwise_unary {fun = #hfusion.unary_fn<vnot>} ins(%x1 : T1)
                outs(%e1 : R1) -> R1
            %low, %r1 = hfusion.mulext %x1, %minus : T1""",
            [X, big],
            np.where(X < 0.5, X.clip(0), X + np.float32(0.5)),
            (big.astype(np.int64) * ~big >> 32).astype(np.int32),
        )

    def test_casts_round_as_told(self):
        modes = {"floor": np.floor, "ceil": np.ceil, "rint": np.rint, "trunc": np.trunc}
        x = np.array([2.5, -2.5, 3.5, -0.75, 2049, -2049, 2051, 2048.5] * 2, np.float32)
        halves = {
            "floor": [2048, -2050, 2050, 2048],
            "round": [2050, -2050, 2052, 2048],
            "odd": [2050, -2050, 2050, 2050],
        }
        check(
            "\n".join(
                f"""%r{k} = hfusion.cast {{round_mode = #hfusion.round_mode<{mode}>}}
                ins(%x0 : T0) outs(%e{k} : R{k}) -> R{k}"""
                for k, mode in enumerate([*modes, *halves])
            )
            + "%r7 = hfusion.cast {enable_overflow = false} ins(%r0 : R0) outs(%e7 : R7) -> R7",
            [x],
            *(round(x).astype(np.int32) for round in modes.values()),
            *(np.array([*x[:4], *large] * 2, np.float16) for large in halves.values()),
            np.floor(x).clip(-128, 127).astype(np.int8),
        )

    def test_helper_calls(self):
        check(
            """%one = arith.constant 1 : i32
            %no = arith.constant false
            %r0 = call @triton_cumsum_3(%x0, %one, %no) : (T0, i32, i1) -> R0
            %r1 = linalg.map {func.call {callee = @__hmf_tanhf}} ins(%x0 : T0) outs(%x0 : T0)""",
            [X],
            X.cumsum(1),
            np.tanh(X),
            declarations="""
            func.func private @triton_cumsum_3(tensor<8x16xf32>, i32, i1) -> tensor<8x16xf32>
            func.func private @__hmf_tanhf(f32) -> f32""",
        )


ROW = "memref<16xf32>"
PART = "memref<?xf32, strided<[1], offset: ?>>"


def part(name, source, start, size):
    return f"%{name} = memref.subview {source}[{start}] [{size}] [1] : {ROW} to {PART}\n"


class TestBuffers:
    def test_a_buffer_is_filled_in_pieces_and_moved(self):
        out = np.zeros(16, np.float32)
        launch(
            f"""%a = memref.alloc() : {ROW}
            %b = memref.alloc() : {ROW}
            %nine = arith.constant 9.0 : f32
            linalg.fill ins(%nine : f32) outs(%a : {ROW})
            linalg.fill ins(%nine : f32) outs(%b : {ROW})
            {part("head", "%m0", "%c0", "%n")} {part("later", "%m0", "%at", "%n")}
            {part("start", "%a", "%c1", "%n")} {part("end", "%a", "%at", "%n")}
            {part("moved", "%b", "%c2", "%n")}
            memref.copy %later, %start : {PART} to {PART}
            memref.copy %head, %end : {PART} to {PART}
            memref.copy %end, %moved : {PART} to {PART}
            linalg.add ins(%a, %b : {ROW}, {ROW}) outs(%m1 : {ROW})""",
            X[0],
            out,
            n=3,
            at=10,
        )
        a, b = np.full((2, 16), 9, np.float32)
        a[1:4], a[10:13], b[2:5] = X[0, 10:13], X[0, :3], X[0, :3]
        np.testing.assert_array_equal(out, a + b)

    @pytest.mark.parametrize("trips", [0, 5])
    def test_loops_and_branches_change_a_buffer(self, trips):
        out = np.zeros(16, np.float32)
        launch(
            f"""%a = memref.alloc() : {ROW}
            memref.copy %m0, %a : {ROW} to {ROW}
            scf.while (%i = %c0) : (index) -> index {{
              %go = arith.cmpi slt, %i, %n : index
              scf.condition(%go) %i : index
            }} do {{ ^bb0(%i: index):
              %next = arith.addi %i, %c1 : index
              %skips = arith.cmpi eq, %i, %c2 : index
              scf.if %skips {{ }} else {{
                %v = memref.load %a[%i] : {ROW}
                memref.store %v, %a[%next] : {ROW}
              }}
              scf.yield %next : index
            }}
            memref.copy %a, %m1 : {ROW} to {ROW}""",
            X[0],
            out,
            n=trips,
        )
        sources = [0, 0, 0, 3, 3, 3, *range(6, 16)] if trips else range(16)
        np.testing.assert_array_equal(out, X[0, sources])

    def test_a_loop_carries_views_and_swaps_buffers(self):
        row = "memref<16xf32, strided<[1], offset: ?>>"
        view = "memref.reinterpret_cast %m0 to offset: [{}], sizes: [16], strides: [1]"
        out = np.zeros(16, np.float32)
        program = launch(
            f"""%a = memref.alloc() : {ROW}
            %b = memref.alloc() : {ROW}
            %zero = arith.constant 0.0 : f32
            linalg.fill ins(%zero : f32) outs(%a : {ROW})
            %first = {view.format("%c0")} : memref<8x16xf32> to {row}
            %r:3 = scf.for %i = %c1 to %n step %c1 iter_args(%p = %first, %old = %a, %new = %b)
                -> ({row}, {ROW}, {ROW}) {{
              linalg.sub ins(%p, %old : {row}, {ROW}) outs(%new : {ROW})
              %at = arith.muli %i, %c16 : index
              %next = {view.format("%at")} : memref<8x16xf32> to {row}
              scf.yield %next, %new, %old : {row}, {ROW}, {ROW}
            }}
            memref.copy %r#1, %m1 : {ROW} to {ROW}""",
            X,
            out,
            n=4,
        )
        np.testing.assert_array_equal(out, X[2] - (X[1] - X[0]))
        assert "lives in global memory" in str(program.remarks[0])

    def test_programs_update_part_of_a_row_atomically(self):
        sums = np.ones(16, np.float32)
        launch(
            f"""{part("x", "%m0", "%c2", "%n")} {part("sums", "%m1", "%c1", "%n")}
            hfusion.atomic_rmw ins(%x : {PART}) outs(%sums : {PART}) atomic_kind = <add>""",
            X[0],
            sums,
            grid=4,
            n=5,
        )
        np.testing.assert_allclose(sums, 1 + np.pad(4 * X[0, 2:7], (1, 10)), atol=1e-6)

    def test_a_masked_scatter_loop_becomes_one_store(self):
        order, out = np.arange(32, dtype=np.int32)[::-2] - 4, np.zeros(32, np.float32)
        program = launch(
            f"""%x = bufferization.to_tensor %m0 restrict : {ROW}
            scf.for %i = %c0 to %c16 step %c1 {{
              %k = memref.load %m1[%i] : memref<16xi32>
              %at = arith.index_cast %k : i32 to index
              %inside = arith.cmpi sge, %at, %c0 : index
              scf.if %inside {{
                %v = tensor.extract %x[%i] : tensor<16xf32>
                %shifted = arith.addi %at, %n : index
                memref.store %v, %m2[%shifted] : memref<32xf32>
              }}
            }} {{ExtractedLoadOrStore}}""",
            X[0],
            order,
            out,
            n=1,
        )
        np.testing.assert_array_equal(out[order[:14] + 1], X[0, :14])
        assert np.count_nonzero(out) == 14
        assert "scf.for" not in program.ir("tile")

    @pytest.mark.parametrize("rows", ["%c8", "%rows"])
    def test_ragged_rows_are_gathered_into_a_padded_buffer(self, rows):
        tall, some = "memref<8x16xf32>", "memref<1x?xf32, strided<[16, 1], offset: ?>>"
        out = np.zeros_like(X)
        launch(
            f"""%buffer = memref.alloc() : {tall}
            %nine = arith.constant 9.0 : f32
            linalg.fill ins(%nine : f32) outs(%buffer : {tall})
            scf.for %i = %c0 to {rows} step %c1 {{
              %k = memref.load %m1[%i] : memref<16xi32>
              %at = arith.index_cast %k : i32 to index
              %from = memref.subview %m0[%at, 0] [1, %n] [1, 1] : {tall} to {some}
              %to = memref.subview %buffer[%i, 0] [1, %n] [1, 1] : {tall} to {some}
              memref.copy %from, %to : {some} to {some}
            }} {{ExtractedLoadOrStore}}
            memref.copy %buffer, %m2 : {tall} to {tall}""",
            X,
            I[0],
            out,
            n=11,
            rows=8,
        )
        np.testing.assert_array_equal(out, np.where(np.arange(16) < 11, X[I[0, :8]], 9))

    def test_masks_are_bytes_in_memory(self):
        mask, out = X[0] > 0, np.zeros(16, bool)
        body = """hfusion.elemwise_unary {fun = #hfusion.unary_fn<vnot>}
            ins(%m0 : memref<16xi1>) outs(%m1 : memref<16xi1>)"""
        launch(body, mask, out)
        np.testing.assert_array_equal(out, ~mask)
