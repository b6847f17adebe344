"""Where the chip does not do what an op seems to say: saturation, unaligned accesses, idle lanes.

A kernel with a `set_ctrl` gets what the chip gives. One without gets what the op says.
"""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilenpu

F, H, W, M = "vector<64xf32>", "vector<64xf16>", "vector<64xi32>", "vector<64xi1>"
UNALIGNED = "{ave.unaligned_ub_access = #ave.unaligned_ub_access}"
ALL = f"%all = ave.hir.pge <ALL> : {M}"
WORDS = np.arange(128, dtype=np.int32)
HALVES = np.arange(128, dtype=np.float16)
MAX = 65504


def ctrl(**bits):
    lines = (f"hivm.hir.set_ctrl {str(on).lower()} at ctrl[{bit[1:]}]" for bit, on in bits.items())
    return " ".join(lines)


def fault_of(run, body, **arguments):
    with pytest.raises(tilenpu.DeviceError) as caught:
        run(body, **arguments)
    return caught.value


TO_HALF = f"""{ALL} %x = ave.hir.vload <NORM> %a[%c0] : !a into {F}
    %y = ave.hir.vtruncf %x, <rint>, false, <part_even>, %all : {F}, {H}, {M}
    ave.hir.masked_store <PK_B32> %o[%c0], %all, %y : !o, {M}, {H}"""
TO_BYTE = f"""{ALL} %x = ave.hir.vload <NORM> %a[%c0] : !a into {W}
    %y = ave.hir.vtrunci %x, false, %all {{pp = #ave.vcvt_pp_type<pp0>}} : {W}, vector<64xi8>, {M}
    ave.hir.masked_store <PK4_B32> %o[%c0], %all, %y : !o, {M}, vector<64xi8>"""
DOUBLED = f"""{ALL} %x = ave.hir.vload <UNPK_B16> %a[%c0] : !a into {H}
    %y = ave.hir.vadd %x, %x, %all : {H}, {M}
    ave.hir.masked_store <PK_B32> %o[%c0], %all, %y : !o, {M}, {H}"""
# The body, its input and the type of its output, then the plain and the saturated result.
OVERFLOWS = {
    "float": (TO_HALF, np.float32([1e9, -np.inf, np.nan, 2]), np.float16),
    "integer": (TO_BYTE, np.int32([300, -5, 7, 256]), np.int8),
    "arithmetic": (DOUBLED, np.float16([60000, -np.inf, np.nan, 1]), np.float16),
}
PLAIN = dict.fromkeys(OVERFLOWS, (np.inf, -np.inf, np.nan, 2)) | {"integer": (44, -5, 7, 0)}
SATURATED = dict.fromkeys(OVERFLOWS, (MAX, -MAX, 0, 2)) | {"integer": (-1, 0, 7, -1)}


@pytest.mark.parametrize("name", OVERFLOWS)
def test_the_control_register_decides_what_saturates(run, name):
    body, values, dtype = OVERFLOWS[name]
    arrays = {"a": np.tile(values, 16), "o": np.zeros(64, dtype)}

    def result(prologue, check=True):
        return run(body, prologue=prologue, check=check, **arrays)["o"][:4]

    assert_array_equal(result(ctrl(b60=False, b48=True)), PLAIN[name])
    assert_array_equal(result(ctrl(b48=True, b59=True)), PLAIN[name])
    assert_array_equal(result(ctrl(b60=True)), SATURATED[name])
    assert_array_equal(result(ctrl(b60=False) + " " + ctrl(b60=True)), SATURATED[name])
    assert_array_equal(result(ctrl(b45=True), check=False), SATURATED[name])
    assert_array_equal(result("", check=False), PLAIN[name])
    for prologue in ("", ctrl(b45=True)):
        fault = fault_of(run, body, prologue=prologue, **arrays)
        assert (fault.kind, fault.line) == ("flag-misuse", 3)
        assert "set_ctrl false at ctrl[60]" in str(fault)


def test_values_in_range_need_no_control_bits(run):
    got = run(TO_HALF, prologue="", a=np.arange(64, dtype=np.float32), o=np.zeros(64, np.float16))
    assert_array_equal(got["o"], HALVES[:64])


def test_each_call_sees_the_bits_of_its_time(run):
    types = "memref<64xf32, #ub>, memref<64xf16, #ub>"
    earlier = f"func.call @f(%a, %p) : ({types}) -> ()"
    body = TO_HALF.replace("!o", "memref<64xf16, #ub>")
    arrays = {"a": np.full(64, np.inf, np.float32), "o": np.zeros(64, np.float16)}
    spare = (
        "%far = arith.constant 32768 : i64 %p = hivm.hir.pointer_cast(%far) : memref<64xf16, #ub>"
    )
    barrier = "hivm.hir.pipe_barrier[<PIPE_ALL>]"
    for first, wanted in ((False, MAX), (True, np.inf)):
        prologue = f"{spare} {barrier} {ctrl(b60=first)} {earlier} {ctrl(b60=not first)}"
        assert run(body, prologue=prologue, **arrays)["o"][0] == wanted


def test_bits_that_the_simulator_cannot_follow_are_refused(run):
    arrays = {"a": np.zeros(64, np.float32), "o": np.zeros(64, np.float16)}
    branch = f"%yes = arith.constant true scf.if %yes {{ {ctrl(b60=False)} }}"
    with pytest.raises(tilenpu.CompileError, match=r"ctrl\[60\] depends on a branch"):
        run(TO_HALF, prologue=branch, **arrays)
    add = f"{ALL} %x = ave.hir.vload <NORM> %a[%c0] : !a into {W} %y = ave.hir.vadd %x, %x, %all : {W}, {M}"  # noqa: E501
    with pytest.raises(tilenpu.CompileError, match=r"while ctrl\[53\]"):
        run(add, prologue=ctrl(b53=True), a=WORDS)


def copy_under(mask):
    return f"""{mask} %x = ave.hir.vload <NORM> %a[%c0] : !a into {W}
        ave.hir.masked_store <NORM_B32> %o[%c1], %m, %x {UNALIGNED} : !o, {M}, {W}"""


def written(run, body, **options):
    return int((run(body, a=WORDS + 1, o=0 * WORDS, **options)["o"] != 0).sum())


def test_an_unaligned_store_takes_a_length_and_no_mask(run):
    assert written(run, copy_under(f"%m, %rest = ave.hir.plt %c5 : {M}, index")) == 5
    assert written(run, copy_under(f"%m = ave.hir.pge <VL8> : {M}")) == 8
    assert written(run, copy_under(f"%m = ave.hir.pltm %c0, %c64 : {M}")) == 64
    bounded = copy_under(f"%m = ave.hir.pltm %c0, %c5 : {M}")
    assert written(run, bounded, check=False) == 64
    assert written(run, bounded, check=False, prologue="") == 5
    for options in ({}, {"prologue": ""}):
        fault = fault_of(run, bounded, a=WORDS, o=WORDS, **options)
        assert (fault.kind, fault.line) == ("misaligned", 3)
        assert "writes the whole register" in str(fault)


def test_an_unaligned_store_writes_at_most_a_register(run):
    body = copy_under(f"%m, %rest = ave.hir.plt %c65 : {M}, index")
    assert "from 0 to 64 elements" in str(fault_of(run, body, a=WORDS, o=WORDS))


def widen(shuffle):
    return f"""{ALL} %x = ave.hir.vload <UNPK_B16> %a[%c1] {UNALIGNED} : !a into {H}
        {f"%y, %z = ave.hir.vintlv %x, %x : {H}, {H}" if shuffle else ""}
        %w = ave.hir.vextf {"%y" if shuffle else "%x"}, <part_even>, %all : {H}, {F}, {M}
        ave.hir.masked_store <NORM_B32> %o[%c0], %all, %w : !o, {M}, {F}"""


def test_an_unaligned_load_does_not_spread(run):
    arrays = {"a": np.arange(256, dtype=np.float16), "o": np.zeros(64, np.float32)}
    assert_array_equal(run(widen(True), **arrays)["o"], range(1, 65))
    assert_array_equal(run(widen(False), check=False, **arrays)["o"], range(1, 129, 2))
    assert_array_equal(run(widen(False), check=False, prologue="", **arrays)["o"], range(1, 65))
    fault = fault_of(run, widen(False), prologue="", **arrays)
    assert (fault.kind, fault.line) == ("misaligned", 2)
    assert "ignores its pattern UNPK_B16" in str(fault)


def narrow(shuffle):
    return f"""%m = ave.hir.pge <VL4> : {M} %x = ave.hir.vload <UNPK_B16> %a[%c16] : !a into {H}
        {f"%y, %z = ave.hir.vdintlv %x, %x : {H}, {H}" if shuffle else ""}
        ave.hir.masked_store <PK_B32> %o[%c1], %m, {"%y" if shuffle else "%x"} {UNALIGNED}
            : !o, {M}, {H}"""


def test_an_unaligned_store_does_not_pack(run):
    def result(shuffle, **options):
        return list(run(narrow(shuffle), a=HALVES, o=0 * HALVES, **options)["o"][:6])

    assert result(True) == result(False, check=False, prologue="") == [0, 16, 17, 18, 19, 0]
    assert result(False, check=False) == [0, 16, 0, 17, 0, 0]
    assert "ignores its pattern PK_B32" in str(fault_of(run, narrow(False), a=HALVES, o=HALVES))


def test_inactive_lanes_are_undefined_unless_the_op_merges(run):
    def body(op):
        return f"""{ALL} %m = ave.hir.pge <VL4> : {M}
            %x = ave.hir.vload <NORM> %a[%c0] : !a into {W} %y = ave.hir.{op}, %m : {W}, {M}
            ave.hir.masked_store <NORM_B32> %o[%c0], %all, %y : !o, {M}, {W}"""

    assert fault_of(run, body("vadd %x, %x"), a=WORDS, o=WORDS).kind == "uninitialized"
    assert_array_equal(run(body("vmula %x, %x, %x"), a=WORDS, o=WORDS)["o"][2:6], [6, 12, 4, 5])


def test_bytes_are_gathered_by_short_indices(run):
    body = f"""{ALL} %at = ave.hir.vload <NORM> %i[%c0] : !i into {W}
        %x = ave.hir.vgather %t[%c0] [%at], %all : !t, {W}, {M} into vector<64xi8>
        ave.hir.masked_store <PK4_B32> %o[%c0], %all, %x : !o, {M}, vector<64xi8>"""
    table = (np.arange(70000) // 1000).astype(np.int8)
    arrays = {"o": np.zeros(64, np.int8), "i": np.full(64, 66600, np.int32), "t": table}
    assert run(body, check=False, **arrays)["o"][0] == 1
    assert run(body, check=False, prologue="", **arrays)["o"][0] == 66
    assert "an index above 65535" in str(fault_of(run, body, **arrays))


def test_merged_accesses_may_leave_the_view_that_they_name(run):
    half = "memref<64xi32, strided<[1]>, #ub>"
    body = f"""{ALL} %v = memref.subview %a[0] [64] [1] : !a to {half}
        %even, %odd = ave.hir.vload <DINTLV_B32> %v[%c0] : {half} into {W}, {W}
        %w = memref.subview %o[0] [64] [1] : !o to {half}
        ave.hir.store_with_stride %w[%c0], %c16, %all, %odd : {half}, {M}, {W}"""
    got = run(body, a=WORDS, o=0 * WORDS)["o"].reshape(8, 16)
    assert_array_equal(got[:, :8].reshape(-1), WORDS[1::2])


def test_a_cast_may_fold_its_offset_into_the_pointer(run):
    whole, part = "memref<256xi32, #ub>", "memref<128xi32, strided<[1], offset: ?>, #ub>"
    plain = "memref<128xi32, #ub>"
    copy = f"""{ALL} %x = ave.hir.vload <NORM> %a[%c0] : !a into {W}
        ave.hir.masked_store <NORM_B32> %o[%c0], %all, %x : !o, {M}, {W}"""
    earlier = f"""hivm.hir.pipe_barrier[<PIPE_ALL>] %all = hivm.hir.pointer_cast(%at0) : {whole}
        %part = memref.subview %all[%c64] [128] [1] : {whole} to {part}
        %moved = memref.cast %part {{fold_offset_into_ptr}} : {part} to {plain}
        func.call @f(%moved, %a) : ({plain}, {plain}) -> ()"""
    assert_array_equal(run(copy, prologue=earlier, a=WORDS, o=WORDS)["o"][:64], WORDS[64:])
