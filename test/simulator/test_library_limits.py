"""Forms that the vendor's library gets wrong. A plain run executes them as written."""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilenpu

BARRIER = "hivm.hir.pipe_barrier[<PIPE_ALL>]"


def report(program, *args, target=None):
    """What the checker says, after the kind."""
    try:
        with tilenpu.device(target, check=True):
            program.launch(1, *args)
    except tilenpu.DeviceError as error:
        return f"{error.kind} at line {error.line}: {error.message}"
    return None


@pytest.fixture
def scatter(kernel):
    """Stores 0 to 7 from a tile with a stride and an offset, to GM with a stride."""

    def build(stride, offset=0, clause=""):
        types = f"""!all = memref<80xf32, #ub> !array = memref<?xf32, #gm> \
            !near = memref<8xf32, strided<[{stride}], offset: {offset}>, #ub> \
            !far = memref<8xf32, strided<[?], offset: 8>, #gm> !x = memref<80xf32, #gm>"""
        body = f"""%all = hivm.hir.pointer_cast(%a0) : !all
            hivm.hir.load ins(%x : !x) outs(%all : !all) {BARRIER}
            %near = memref.subview %all[{offset}] [8] [{stride}] : !all to !near
            %far = memref.reinterpret_cast %y to offset: [8], sizes: [8], strides: [%step] \
                : !array to !far
            hivm.hir.store ins(%near : !near) outs(%far : !far) {clause}"""
        return kernel("%x: !x, %y: !array, %step: index", body, types=types)

    return build


@pytest.mark.parametrize("step", [2, -1])
def test_a_strided_store_needs_a_block_for_each_element(scatter, step):
    x, y = np.arange(80, dtype=np.float32), np.zeros(32, np.float32)
    scatter(1).launch(1, x, y, step)
    assert_array_equal(y[8::step][:8], x[:8])
    assert re.match(
        "misaligned at line 6: .*32 bytes apart in UB, not 4", report(scatter(1), x, y, step)
    )
    assert report(scatter(1), x, y, 1) is None
    assert report(scatter(8), x, y, step) is None


@pytest.mark.parametrize(("stride", "offset"), [(1, 3), (2, 0)])
def test_only_bursts_are_atomic(scatter, stride, offset):
    x, y = np.ones(80, np.float32), np.zeros(32, np.float32)
    assert "is atomic only if" in report(scatter(stride, offset, "atomic = <add>"), x, y, 1)
    assert report(scatter(stride, offset), x, y, 1) is None


def test_a_load_cannot_repeat_an_element_along_dense_rows(kernel):
    types = "!near = memref<4x8xf32, #ub> !far = memref<4x8xf32, strided<[8, ?]>, #gm>"
    body = """%near = hivm.hir.pointer_cast(%a0) : !near
        %far = memref.reinterpret_cast %x to offset: [0], sizes: [4, 8], strides: [8, %step]
            : memref<?xf32, #gm> to !far
        hivm.hir.load ins(%far : !far) outs(%near : !near)"""
    program = kernel("%x: memref<?xf32, #gm>, %step: index", body, types=types)
    x = np.zeros(64, np.float32)
    assert "since its last stride in GM is 0" in report(program, x, 0)
    assert report(program, x, 1) is None


@pytest.fixture
def apply(kernel):
    """One op on the corners of two buffers."""

    def build(op, source, target):
        lines, types = [], []
        for i, (buffer, shape, element) in enumerate([source, target]):
            strides = [int(np.prod(buffer[axis + 1 :])) for axis in range(len(buffer))]
            whole = f"memref<{'x'.join(map(str, buffer))}x{element}, #ub>"
            types.append(f"memref<{'x'.join(map(str, shape))}x{element}, strided<{strides}>, #ub>")
            lines += [
                f"%b{i} = hivm.hir.pointer_cast(%a{i * 32768}) : {whole}",
                f"%v{i} = memref.subview %b{i}{[0] * len(shape)} {shape} {[1] * len(shape)}"
                f" : {whole} to {types[i]}",
            ]
        name, _, clauses = op.partition(" ")
        lines.append(f"hivm.hir.{name} ins(%v0 : {types[0]}) outs(%v1 : {types[1]}) {clauses}")
        return kernel("", "\n".join(lines))

    return build


WRAP = "vcast round_mode = <truncwithoverflow>"
SORT = "vsort descending = true sort_axis = -1"
SWAP = "vtranspose permutation = [1, 0]"
SCAN = "vcumsum cum_dims = [0] reverse = false"


@pytest.mark.parametrize(
    ("op", "source", "shape", "element", "wrong", "right", "message"),
    [
        (WRAP, ([1024], [512], "i32"), [512], "i8", [512], [1024], "1024 bytes of a buffer of 512"),
        (SORT, ([32], [16], "f32"), [16], "f32", [16], [32], "128 bytes of a buffer of 64"),
        (SORT, ([4, 32], [4, 16], "f32"), [4, 16], "f32", [4, 16], [4, 32], "over the next row"),
        (SWAP, ([16, 16], [16, 5], "f16"), [5, 16], "f16", [5, 16], [16, 16], "512 bytes of a"),
        (SCAN, ([3, 16], [3, 13], "f32"), [3, 13], "f32", [3, 13], [3, 16], "do not each start"),
    ],
)
def test_outputs_need_padding(apply, op, source, shape, element, wrong, right, message):
    unpadded = apply(op, source, (wrong, shape, element))
    unpadded.launch(1)
    assert message in report(unpadded)
    assert report(apply(op, source, (right, shape, element))) is None


@pytest.mark.parametrize(
    ("m", "n", "has_bias", "message"),
    [
        (16, 1024, False, None),
        (16, 2048, False, "needs 131072 bytes of L0B for one step of k"),
        (2048, 16, False, "needs 131072 bytes of L0A for one step of k"),
        (16, 256, True, None),
        (16, 512, True, "needs 2048 bytes of the bias table"),
    ],
)
def test_products_must_fit_the_cubes_buffers(kernel, m, n, has_bias, message):
    types = f"""!a = memref<2x{m // 16}x16x8xf32, #l1> !b = memref<{n // 8}x1x16x8xf32, #l1> \
        !c = memref<{n // 16}x{m // 16}x16x16xf32, #l0c> !bias = memref<1x1x1x{n}xf32, #l1>"""
    bias, bias_type = (", %bias", ", !bias") if has_bias else ("", "")
    body = f"""%true = arith.constant true
        %left = hivm.hir.pointer_cast(%a0) : !a
        %right = hivm.hir.pointer_cast(%a131072) : !b
        %bias = hivm.hir.pointer_cast(%a262144) : !bias
        %sums = hivm.hir.pointer_cast(%a0) : !c
        hivm.hir.mmadL1 ins(%left, %right, %true, %c{m}, %c16, %c{n}{bias}
            : !a, !b, i1, index, index, index{bias_type}) outs(%sums : !c)"""
    program = kernel("", body, "AIC", types)
    program.launch(1)
    found = report(program)
    assert found is None if message is None else message in found


@pytest.mark.parametrize("stride", [-16, 0, 16])
def test_nd2nz_needs_a_positive_row_stride(kernel, stride):
    types = """!rows = memref<16x16xf16, strided<[?, 1], offset: 256>, #gm> \
        !l1 = memref<1x1x16x16xf16, #l1>"""
    body = """%to = hivm.hir.pointer_cast(%a0) : !l1
        %from = memref.reinterpret_cast %x to offset: [256], sizes: [16, 16], strides: [%stride, 1]
            : memref<?xf16, #gm> to !rows
        hivm.hir.nd2nz {dst_continuous} ins(%from : !rows) outs(%to : !l1)"""
    program = kernel("%x: memref<?xf16, #gm>, %stride: index", body, "AIC", types)
    x = np.zeros(512, np.float16)
    program.launch(1, x, stride)
    found = report(program, x, stride)
    assert found is None if stride > 0 else "a positive stride apart" in found


@pytest.mark.parametrize(
    ("columns", "stride", "is_right"), [(9, 9, True), (9, 16, False), (16, 16, False)]
)
def test_nz2nd_needs_dense_and_ragged_rows(kernel, columns, stride, is_right):
    types = f"""!l1 = memref<1x1x16x16xf16, #l1> \
        !rows = memref<5x{columns}xf16, strided<[{stride}, 1]>, #gm>"""
    body = f"""%matrix = hivm.hir.pointer_cast(%a0) : !l1
        hivm.hir.nd2nz {{dst_continuous}} ins(%x : !rows) outs(%matrix : !l1) {BARRIER}
        hivm.hir.nz2nd ins(%matrix : !l1) outs(%x : !rows)"""
    program = kernel("%x: !rows", body, "AIC", types)
    found = report(program, np.zeros((5, stride), np.float16)[:, :columns])
    assert found is None if is_right else "writes past the matrix" in found


@pytest.mark.parametrize("size", [24, 48])
def test_a_wide_product_needs_scratch_for_whole_blocks(kernel, size):
    body = """%a = hivm.hir.pointer_cast(%a0) : !tile
        %b = hivm.hir.pointer_cast(%a64) : !tile
        %temp = hivm.hir.pointer_cast(%a128) : !temp
        hivm.hir.vmulextended ins(%a, %b : !tile, !tile) outs(%a, %b : !tile, !tile)
            temp_buffer(%temp : !temp)"""
    types = f"!tile = memref<5xi16, #ub> !temp = memref<{size}xi32, #ub>"
    found = report(kernel("", body, types=types))
    assert found is None if size == 48 else "48 elements of a temp_buffer of 24" in found


@pytest.mark.parametrize(
    ("types", "op", "message"),
    [
        (
            "!a = memref<2x31xi1, strided<[256, 1]>, #ub>",
            "vxor ins(%a, %a : !a, !a) outs(%a : !a)",
            "takes a mask as one row",
        ),
        (
            "!a = memref<1xi64, strided<[4]>, #ub>",
            "varange offset[%c5] strides[%c1] outs(%a : !a)",
            "multiplies its start",
        ),
        (
            "!a = memref<4x5xi32, strided<[8, 1]>, #ub>",
            "varange offset[%c0] strides[%c5, %c1] outs(%a : !a)",
            "first fills this tile as one row",
        ),
    ],
)
def test_strides_that_the_library_misreads(kernel, types, op, message):
    body = f"""%a = hivm.hir.pointer_cast(%a0) : !a
        hivm.hir.{op}"""
    assert message in report(kernel("", body, types=types))


@pytest.mark.parametrize("size", [8, 16])
def test_a_short_sum_of_integers_needs_two_blocks_of_scratch(kernel, size):
    body = """%row = hivm.hir.pointer_cast(%a0) : !row
        %sum = hivm.hir.pointer_cast(%a64) : !sum
        %temp = hivm.hir.pointer_cast(%a128) : !temp
        hivm.hir.vreduce <sum> ins(%row : !row) outs(%sum : !sum) temp_buffer(%temp : !temp)
            reduce_dims = [0]"""
    types = f"!row = memref<4xi32, #ub> !sum = memref<1xi32, #ub> !temp = memref<{size}xi32, #ub>"
    found = report(kernel("", body, types=types))
    assert found is None if size == 16 else "16 elements of a temp_buffer of 8" in found


def test_a_power_destroys_its_inputs(kernel):
    body = f"""%base = hivm.hir.pointer_cast(%a0) : !tile
        %power = hivm.hir.pointer_cast(%a64) : !tile
        hivm.hir.load ins(%x : !array) outs(%base : !tile) {BARRIER}
        hivm.hir.vpow ins(%base, %base : !tile, !tile) outs(%power : !tile) {BARRIER}
        hivm.hir.store ins(%base : !tile) outs(%x : !array)"""
    types = "!tile = memref<8xi32, #ub> !array = memref<8xi32, #gm>"
    program = kernel("%x: !array", body, types=types)
    assert report(program, np.ones(8, np.int32)).startswith("uninitialized at line 6")
