"""What the 950 adds between a cube core and its vector cores."""

import numpy as np
import pytest
from ml_dtypes import float8_e4m3fn, float8_e5m2
from numpy.testing import assert_array_equal

import tilenpu

TYPES = """
!matrix = memref<32x32xf16, #gm>  !l1 = memref<2x2x16x16xf16, #l1>
!l0c = memref<2x2x16x16xf32, #l0c>
!results = memref<2x512xf32, #gm>  !result = memref<512xf32, strided<[1], offset: ?>, #gm>
!flat = memref<512xf32, #ub>  !strips = memref<2x512xf16, #gm>
!strip = memref<512xf16, strided<[1], offset: ?>, #gm>  !near = memref<512xf16, #ub>
!both = memref<2x512xf16, #l1>  !far = memref<512xf16, strided<[1], offset: ?>, #l1>
""".replace("\n", " ")
PARAMETERS = "%a: !strips, %b: !matrix, %c: !results"
ALL = "hivm.hir.pipe_barrier[<PIPE_ALL>]"
WHO = "%id = hivm.hir.get_sub_block_idx -> i64  %i = arith.index_cast %id : i64 to index"
A, B = np.random.default_rng(0).integers(-4, 4, (2, 32, 32)).astype(np.float16)
PRODUCT = A.astype(np.float32) @ B.astype(np.float32)


def sync(op, core, source, target, *flags):
    return " ".join(
        f"hivm.hir.sync_block_{op}[<{core}>, <PIPE_{source}>, <PIPE_{target}>] flag = {flag}"
        for flag in flags
    )


def flag(source, target):
    pair = f"[<PIPE_{source}>, <PIPE_{target}>, <EVENT_ID0>]"
    return f"hivm.hir.set_flag{pair} hivm.hir.wait_flag{pair}"


@pytest.fixture
def multiply(mixed):
    """Each vector core brings a strip of A to L1, and takes its share of the product."""

    def run(half="16x32", mode="ROW_SPLIT", copied=(0,), ready=(1,), held="MTE3", **options):
        cube = f"""%x = hivm.hir.pointer_cast(%a0) : !l1  %y = hivm.hir.pointer_cast(%a4096) : !l1
            %sums = hivm.hir.pointer_cast(%a0) : !l0c  %true = arith.constant true
            %half = hivm.hir.pointer_cast(%a4096) : memref<{half}xf32, #ub>
            hivm.hir.nd2nz ins(%b : !matrix) outs(%y : !l1) {flag("MTE2", "MTE1")}
            {sync("wait", "CUBE", "MTE3", options.pop("cube_holds", "MTE1"), *copied)}
            hivm.hir.mmadL1 ins(%x, %y, %true, %c32, %c32, %c32 : !l1, !l1, i1, index, index, index)
                outs(%sums : !l0c) {flag("M", "FIX")}
            hivm.hir.fixpipe {{enable_nz2nd}} ins(%sums : !l0c)
                outs(%half : memref<{half}xf32, #ub>) dual_dst_mode = <{mode}>
            {sync("set", "CUBE", "FIX", "MTE3", *ready)}"""
        vector = f"""{WHO}  %t = hivm.hir.pointer_cast(%a0) : !near
            %l1 = hivm.hir.pointer_cast(%a0) : !both  %half = hivm.hir.pointer_cast(%a4096) : !flat
            %from = memref.subview %a[%i, 0] [1, 512] [1, 1] : !strips to !strip
            %to = memref.subview %l1[%i, 0] [1, 512] [1, 1] : !both to !far
            %out = memref.subview %c[%i, 0] [1, 512] [1, 1] : !results to !result
            hivm.hir.load ins(%from : !strip) outs(%t : !near) {flag("MTE2", "MTE3")}
            hivm.hir.copy ins(%t : !near) outs(%to : !far)
            {sync("set", "VECTOR", "MTE3", "MTE1", 0)} {sync("wait", "VECTOR", "FIX", held, 1)}
            hivm.hir.store ins(%half : !flat) outs(%out : !result)"""
        check, target = options.pop("check", True), options.setdefault("target", "Ascend950")
        strips = A.reshape(32, 2, 16).transpose(1, 0, 2).reshape(2, 512).copy()
        results = np.zeros((2, 512), np.float32)
        with tilenpu.device(target, check=check):
            mixed(PARAMETERS, cube, vector, TYPES, **options).launch(1, strips, B, results)
        return results

    return run


def fault_of(action):
    with pytest.raises(tilenpu.DeviceError) as caught:
        action()
    return caught.value


def test_rows_or_columns_are_split_between_the_vector_cores(multiply):
    assert_array_equal(multiply().reshape(32, 32), PRODUCT)
    assert_array_equal(np.hstack(multiply("32x16", "COLUMN_SPLIT").reshape(2, 32, 16)), PRODUCT)


def test_without_a_split_only_the_first_vector_core_receives(multiply):
    first, second = multiply(mode="NO_DUAL", check=False)
    assert_array_equal(first, PRODUCT[:16].ravel())
    assert np.isnan(second).all()
    fault = fault_of(lambda: multiply(mode="NO_DUAL"))
    assert (fault.kind, fault.core) == ("uninitialized", "AIV 1")


def test_a_split_needs_two_vector_cores(multiply):
    assert "only one vector core" in str(fault_of(lambda: multiply(sub_blocks=1)))


@pytest.mark.parametrize("wrong", [{"held": "V"}, {"cube_holds": "FIX"}])
def test_a_wait_holds_only_the_pipe_that_it_names(multiply, wrong):
    assert fault_of(lambda: multiply(**wrong)).kind == "race"


def test_a_wait_on_the_scalar_pipe_holds_the_rest(multiply):
    assert_array_equal(multiply(held="S", cube_holds="S").reshape(32, 32), PRODUCT)


def test_the_cube_can_address_each_vector_core(multiply):
    assert_array_equal(multiply(copied=(0, 16), ready=(17, 1)).reshape(32, 32), PRODUCT)
    assert fault_of(lambda: multiply(copied=(16,), ready=(1, 17))).kind == "race"
    fault = fault_of(lambda: multiply(copied=(0, 16), ready=(17,)))
    assert (fault.kind, fault.core) == ("deadlock", "AIV 0")
    assert "0 to 31" in str(fault_of(lambda: multiply(copied=(0, 16), ready=(1, 33))))


def test_a_core_issues_past_a_wait_that_only_its_later_work_can_release(mixed):
    def launch(target):
        cube = sync("wait", "CUBE", "V", "FIX", 0), sync("set", "CUBE", "MTE1", "V", 1)
        vector = sync("wait", "VECTOR", "MTE1", "V", 1), sync("set", "VECTOR", "V", "FIX", 0)
        with tilenpu.device(target, check=True):
            mixed("", " ".join(cube), " ".join(vector), target=target).launch(1)

    launch("Ascend950")
    assert fault_of(lambda: launch("Ascend910B1")).kind == "deadlock"


def test_a_910b_has_no_direct_paths(multiply, mixed):
    with pytest.raises(tilenpu.CompileError, match=r":9:.*Ascend910B1 has no path from L0C to UB"):
        multiply(target="Ascend910B1")
    copy = """%t = hivm.hir.pointer_cast(%a0) : !near  %u = hivm.hir.pointer_cast(%a0) : !far
        hivm.hir.copy ins(%t : !near) outs(%u : !far)"""
    with pytest.raises(tilenpu.CompileError, match="has no path from UB to L1"):
        mixed("", "", copy, TYPES).launch(1)
    with pytest.raises(tilenpu.CompileError, match="only the vector half of a mixed kernel"):
        mixed("", copy, "", TYPES, target="Ascend950").launch(1)


def test_a_950_cannot_store_from_l1(mixed):
    store = "%x = hivm.hir.pointer_cast(%a0) : !l1  hivm.hir.nz2nd ins(%x : !l1) outs(%b : !matrix)"
    with pytest.raises(tilenpu.CompileError, match="has no path from L1 to global memory"):
        mixed("%b: !matrix", store, "", TYPES, target="Ascend950").launch(1, B.copy())


def test_the_cube_multiplies_8_bit_floats(mixed, random):
    def launch(target):
        a, b = "memref<1x2x16x32xf8E4M3FN, #l1>", "memref<1x2x16x32xf8E5M2, #l1>"
        left, right = "memref<32x32xf8E4M3FN, #gm>", "memref<32x32xf8E5M2, #gm>"
        cube = f"""%x = hivm.hir.pointer_cast(%a0) : {a}  %y = hivm.hir.pointer_cast(%a4096) : {b}
            %sums = hivm.hir.pointer_cast(%a0) : !l0c  %true = arith.constant true
            hivm.hir.nd2nz ins(%a : {left}) outs(%x : {a})
            hivm.hir.nd2nz ins(%b : {right}) outs(%y : {b}) {ALL}
            hivm.hir.mmadL1 ins(%x, %y, %true, %c32, %c32, %c32 : {a}, {b}, i1, index, index, index)
                outs(%sums : !l0c) {ALL}
            hivm.hir.fixpipe {{enable_nz2nd}} ins(%sums : !l0c) outs(%c : memref<32x32xf32, #gm>)"""
        parameters = f"%a: {left}, %b: {right}, %c: memref<32x32xf32, #gm>"
        with tilenpu.device(target, check=True):
            mixed(parameters, cube, "", TYPES, target=target).launch(1, x, y, product)

    x, y = (random((32, 32), np.float32).astype(type) for type in (float8_e4m3fn, float8_e5m2))
    product = np.zeros((32, 32), np.float32)
    launch("Ascend950")
    np.testing.assert_allclose(product, x.astype(float) @ y.astype(float), atol=1e-4)
    with pytest.raises(tilenpu.CompileError, match="no cube instruction for 8-bit floats"):
        launch("Ascend910B1")
