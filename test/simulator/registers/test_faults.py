"""Mistakes in and around vector functions, each beside its correct twin where it has one."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilenpu

V, M = "vector<64xi32>", "vector<64xi1>"
WORDS = np.arange(64, dtype=np.int32)
ALL = f"%all = ave.hir.pge <ALL> : {M} %half = ave.hir.pge <VL32> : {M}"
UNALIGNED = "{ave.unaligned_ub_access = #ave.unaligned_ub_access}"


def load(at=0, attributes="", source="a"):
    return f"%x = ave.hir.vload <NORM> %{source}[%c{at}] {attributes} : !{source} into {V}"


def store(value="%x", mask="%all", at=0, attributes=""):
    return (
        f"ave.hir.masked_store <NORM_B32> %o[%c{at}], {mask}, {value} {attributes} : !o, {M}, {V}"
    )


def fault_of(action):
    with pytest.raises(tilenpu.DeviceError) as caught:
        action()
    return caught.value


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (store(at=8), "writes bytes [4128, 4384) of UB, but its memref is bytes [4096, 4352)"),
        (load(64).replace("%x", "%y"), "reads bytes [256, 257) of UB"),
        (f"%y = ave.hir.vgather %a[%c1] [%x], %all : !a, {V}, {M} into {V}", "bytes [256, 260)"),
    ],
)
def test_bounds_are_checked_without_the_checker(run, line, message):
    fault = fault_of(lambda: run(f"{ALL} {load()}\n{line}", check=False, a=WORDS, o=WORDS))
    assert (fault.kind, fault.line) == ("out-of-bounds", 3)
    assert message in str(fault)
    assert "in the vector function that is called here" in str(fault)


def test_inactive_lanes_may_be_outside(run):
    got = run(f"{ALL} {load()} {store(mask='%half', at=32)}", a=WORDS, o=0 * WORDS)["o"]
    assert_array_equal(got, [*[0] * 32, *range(32)])


@pytest.mark.parametrize("first", [1, 0], ids=["load", "store"])
def test_alignment(run, first):
    def copy(attributes):
        body = f"{ALL} {load(first, attributes)} {store('%x', '%half', 1 - first, attributes)}"
        return run(body, a=WORDS, o=WORDS)

    copy(UNALIGNED)
    assert fault_of(lambda: copy("")).kind == "misaligned"


# `%x` has 32 lanes that are inside its memref, and 32 that are not.
SHORT = f"{ALL} {load(32)} %zero = arith.constant dense<0> : {V}"
COMPARE = f"%c = ave.hir.vcmp <LT> %x, %zero, MASK : {V}, {M} -> {M}"


@pytest.mark.parametrize(
    "use",
    [
        store(mask="MASK"),
        f"%y = ave.hir.vadd %x, %x, MASK : {V}, {M} {store('%y', 'MASK')}",
        f"%y = ave.hir.vsel MASK, %x, %zero : {M}, {V} {store('%y')}",
        f"%y = ave.hir.reduction <max>, %x, MASK : {V}, {M} -> {V} {store('%y', '%half')}",
        f"{COMPARE} %y = ave.hir.vsel %c, %zero, %zero : {M}, {V} {store('%y')}",
        f"{COMPARE} {store('%zero', '%c')}",
        f"{COMPARE.replace('MASK', '%all')} %d = ave.hir.preg.and <b32> %c, MASK, %all : {M}"
        f" {store('%zero', '%d')}",
        f"%f = ave.hir.vsitofp %x, MASK {{rnd = #hivm.round_mode<rint>}} : {V}, {M}, vector<64xf32>"
        f" %y = vector.bitcast %f : vector<64xf32> to {V} {store('%y', 'MASK')}",
        f"%y = ave.hir.vgather %a[%c0] [%x], MASK : !a, {V}, {M} into {V}",
    ],
    ids=["store", "add", "select", "reduce", "compare", "mask", "and", "convert", "index"],
)
def test_lanes_past_a_memref_must_be_masked_off(run, use):
    run(f"{SHORT} {use.replace('MASK', '%half')}", a=WORDS, o=WORDS)
    fault = fault_of(lambda: run(f"{SHORT} {use.replace('MASK', '%all')}", a=WORDS, o=WORDS))
    assert fault.kind == "uninitialized"


def test_the_first_read_of_fresh_memory_is_named(run):
    fault = fault_of(lambda: run(f"{ALL}\n{load()}\n{store()}", scratch="a", a=WORDS, o=WORDS))
    assert fault.kind == "uninitialized"
    assert ":3:6: note: 'ave.hir.vload' was the first to read" in str(fault)


def test_a_store_initialises_only_its_active_lanes(run):
    run(f"{ALL} {load()} {store()}", fresh="o", a=WORDS, o=WORDS)
    partly = f"{ALL} {load()} {store(mask='%half')}"
    assert "128 uninitialised" in str(fault_of(lambda: run(partly, fresh="o", a=WORDS, o=WORDS)))


TILE, ARRAY = "memref<64xi32, #ub>", "memref<64xi32, #gm>"
INCREMENT = f"""func.func @f(%a: {TILE}, %n: i32) attributes {{hivm.vector_function}} {{
    %m = ave.hir.pge <M4> : {M}  %x = ave.hir.vload <NORM> %a[%c0] : {TILE} into {V}
    %y = ave.hir.vadds %x, %n, %m : {V}, i32, {M}
    ave.hir.masked_store <NORM_B32> %a[%c0], %m, %y : {TILE}, {M}, {V}
    return }}"""
LOAD = f"hivm.hir.load ins(%g : {ARRAY}) outs(%t : {TILE})"
STORE = f"hivm.hir.store ins(%t : {TILE}) outs(%g : {ARRAY})"


def call(number):
    return f"func.call @f(%t, %n{number}) : ({TILE}, i32) -> ()"


def flag(op, source, target):
    return f"hivm.hir.{op}_flag[<PIPE_{source}>, <PIPE_{target}>, <EVENT_ID0>]"


def handover(source, target):
    return f"{flag('set', source, target)} {flag('wait', source, target)}"


@pytest.fixture
def launch(on_950):
    def run(*lines, function=INCREMENT, target="Ascend950"):
        kernel = f"""func.func @test(%g: {ARRAY}) {{
            %at = arith.constant 0 : i64  %t = hivm.hir.pointer_cast(%at) : {TILE}
            %n1 = arith.constant 100 : i32  %n2 = arith.constant 2000 : i32
            {" ".join(lines)} return }}"""
        words = WORDS.copy()
        with tilenpu.device(target, check=True):
            on_950(function, kernel, target=target).launch(1, words)
        return words

    return run


def test_calls_queue_behind_a_wait_with_their_own_arguments_and_need_no_barrier(launch):
    calls = flag("wait", "MTE2", "V"), call(1), call(2), handover("V", "MTE3"), STORE
    got = launch(*calls, LOAD, flag("set", "MTE2", "V"))
    assert_array_equal(got, WORDS + 2100 * (WORDS % 4 == 0))


@pytest.mark.parametrize("missing", [1, 3])
def test_a_function_races_with_other_pipes(launch, missing):
    lines = [LOAD, handover("MTE2", "V"), call(1), handover("V", "MTE3"), STORE]
    del lines[missing]
    fault = fault_of(lambda: launch(*lines))
    assert fault.kind == "race"
    assert ("'ave.hir.vload'" if missing == 1 else "'ave.hir.masked_store'") in str(fault)


def test_races_are_over_the_bytes_of_active_lanes(launch):
    def peek(index):
        start = LOAD, "hivm.hir.pipe_barrier[<PIPE_ALL>]", call(1)
        return launch(*start, f"%v = memref.load %t[%c{index}] : {TILE}")

    peek(59)
    assert "bytes [240, 244) of UB" in str(fault_of(lambda: peek(60)))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"%y = ave.hir.vrnd %x, %x, %all : {V}, {M}", "'ave.hir.vrnd' in a vector function"),
        (f"%y = arith.addi %x, %x : {V}", "'arith.addi' on vectors"),
        ("%y = memref.load %a[%c0] : !a", "'memref.load' in a vector function"),
        (load().replace("%x", "%y").replace("NORM", "SPLT2CHN_B8"), "the pattern SPLT2CHN_B8"),
        (store().replace("NORM", "INTLV"), "the pattern INTLV_B32"),
    ],
)
def test_what_cannot_run_is_refused_with_its_line(run, line, message):
    with pytest.raises(tilenpu.CompileError, match=f":3:.*{message}"):
        run(f"{ALL} {load()}\n{line}", a=WORDS, o=WORDS)


def test_a_910b_has_no_registers(launch):
    with pytest.raises(tilenpu.CompileError, match="Ascend910B1 has no vector registers"):
        launch(call(1), target="Ascend910B1")


def test_a_plain_function_cannot_be_called(launch):
    with pytest.raises(tilenpu.CompileError, match="unless it calls a vector function"):
        launch(call(1), function=f"func.func @f(%a: {TILE}, %n: i32) {{ return }}")
