"""Finished HIVM that would crash the process, or reach the host's memory, if it were trusted."""

import numpy as np
import pytest

import tilenpu

ALIASES = "!array = memref<?xf32, #gm> !tile = memref<64xf32, #ub> !far = memref<64xf32, #gm>"
DEEP = f"memref<{'1x' * 17}f32, #ub>"
VECTOR = "attributes {hivm.vector_function}"
SIMT = "attributes {hivm.vf_mode = #hivm.vf_mode<SIMT>, nvvm.reqntid = array<i32: 32>}"
ONE = "%one = arith.constant 1.0 : f32 %zero = arith.constant 0 : index"


@pytest.fixture
def launch(load):
    """Runs a kernel whose body is on line 3, after other functions on line 2. Returns its array."""

    def run(body, others="", name="k", number=0):
        program = load(
            f"""{ALIASES} module attributes {{hacc.target = #hacc.target<"Ascend950PR_9589">}} {{
            {others}
            func.func @{name}(%x: !array, %n: i64) attributes {{hacc.entry}} {{ {ONE} {body}
            return }} }}"""
        )
        x = np.zeros(64, np.float32)
        with tilenpu.device(timing=True):
            program.launch(1, x, number)
        return x

    return run


TILE = "%t = hivm.hir.pointer_cast(%n) : !tile"
SIZED = """%size = arith.index_cast %n : i64 to index %at = arith.constant 0 : i64
%t = hivm.hir.pointer_cast(%at)[%size] : memref<?xf32, #ub>""".replace("\n", " ")
USES = {
    "a vector op": (f"{TILE} hivm.hir.vbrc ins(%one : f32) outs(%t : !tile)", ""),
    "a scalar store": (f"{TILE} memref.store %one, %t[%zero] : !tile", ""),
    "an address in GM": (
        "%t = hivm.hir.pointer_cast(%n) : !far memref.store %one, %t[%zero] : !far",
        "",
    ),
    "a size": (f"{SIZED} hivm.hir.vbrc ins(%one : f32) outs(%t : memref<?xf32, #ub>)", ""),
    "a vector function": (
        f"{TILE} func.call @f(%t) : (!tile) -> ()",
        f"func.func @f(%t: !tile) {VECTOR} {{ {ONE}"
        " %v = ave.hir.vload <NORM> %t[%zero] : !tile into vector<64xf32> return }",
    ),
    "a SIMT function": (
        f"{TILE} func.call @f(%t) : (!tile) -> ()",
        f"func.func @f(%t: !tile) {SIMT} {{ {ONE} memref.store %one, %t[%zero] : !tile return }}",
    ),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("number", [-32, 2**32, 2**62, -(2**63)])
def test_a_wild_number_is_out_of_bounds(launch, use, number):
    with pytest.raises(tilenpu.DeviceError) as caught:
        launch(*USES[use], number=number)
    assert caught.value.kind == "out-of-bounds"


CALL = "func.call @f() : () -> ()"
ABORT = "func.func private @abort()"
REFUSED = {
    "a kernel that calls itself": ("func.call @k(%x, %n) : (!array, i64) -> ()", "", "func.call"),
    "recursive vectors": (CALL, f"func.func @f() {VECTOR} {{ {CALL} return }}", "func.call"),
    "recursive threads": (CALL, f"func.func @f() {SIMT} {{ {CALL} return }}", "recursively"),
    "a vector function of the host": (CALL, f"func.func private @f() {VECTOR}", "one block"),
    "a thread that calls the host": (
        CALL,
        f"{ABORT} func.func @f() {SIMT} {{ func.call @abort() : () -> () return }}",
        "one block",
    ),
    "an indirect call": ("%f = func.constant @abort : () -> ()", ABORT, "func.constant"),
    "an LLVM call": ("llvm.call @abort() : () -> ()", "llvm.func @abort()", "llvm.call"),
    "an LLVM pointer": ("%p = llvm.inttoptr %n : i64 to !llvm.ptr", "", "llvm.inttoptr"),
    "a poisoned memref": ("%p = ub.poison : !array", "", "on memrefs"),
    "a tile that poses as an array": (
        f"{TILE} %g = memref.memory_space_cast %t : !tile to !far"
        " %h = scf.execute_region -> !far { scf.yield %g : !far }",
        "",
        "cast to another memory",
    ),
    "too many axes": (
        f"%t = hivm.hir.pointer_cast(%n) : {DEEP} func.call @f(%t) : ({DEEP}) -> ()",
        f"func.func @f(%t: {DEEP}) {VECTOR} {{ return }}",
        "rank 17 is above the limit of 16",
    ),
    "a huge table": (
        "%t = memref.get_global @t : memref<1099511627776xf32>",
        "memref.global constant @t : memref<1099511627776xf32> = dense<1.0>",
        "more than 134217728 elements",
    ),
    "a string that is not text": (
        '%no = arith.constant false cf.assert %no, "a" loc("\\FF":1:1)',
        "",
        "not UTF-8",
    ),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refused(launch, case):
    body, others, message = REFUSED[case]
    with pytest.raises(tilenpu.CompileError, match=message) as caught:
        launch(body, others)
    assert caught.value.line in (2, 3)


def test_a_tile_that_poses_as_an_array_reaches_no_memory(kernel):
    body = f"""{ONE} %t = hivm.hir.pointer_cast(%a0) : !tile  %f = hivm.hir.pointer_cast(%a0) : !far
    %u = scf.execute_region -> !tile {{ scf.yield %t : !tile }}
    %g = memref.memory_space_cast %u : !tile to !far
    %chosen = arith.select %which, %f, %g : !far
    memref.store %one, %chosen[%zero] : !far"""
    bystanders = [tilenpu.asarray(np.zeros(64, np.float32)) for _ in range(4)]
    with pytest.raises(tilenpu.DeviceError, match="not in device memory"):
        kernel("%which: i1", body, types=ALIASES).launch(1, False)
    assert not np.any(bystanders)


@pytest.mark.parametrize("name", ["abort", '"größe 核"', '"a\\00b"'])
def test_a_kernel_may_be_called_anything(launch, name):
    assert launch("memref.store %one, %x[%zero] : !array", name=name)[0] == 1
