"""Builds a kernel around one SIMT function."""

import re

import pytest

import tilenpu

CONSTANT_TYPES = {"c": "index", "i": "i32", "l": "i64"}


@pytest.fixture
def simt(load):
    """Loads a kernel that only calls a SIMT function, whose body starts on line 2.

    The body may use `%t` (the thread, an i32), `%ti` (as an index), `%lane`, `%warp`, and `%cN`,
    `%iN` and `%lN` (an index, an i32 and an i64). `shared` has the type of each buffer in UB.
    """

    def build(parameters, body, threads=128, shared=None, others="", before="", after=""):
        shared = shared or {}
        everything = parameters | shared
        constants = " ".join(
            f"%{kind}{n} = arith.constant {n} : {CONSTANT_TYPES[kind]}"
            for kind, n in sorted(set(re.findall(r"%([cil])(\d+)\b", f"{body} %i32")))
        )
        buffers = " ".join(
            f"%at{k} = arith.constant {32768 * k} : i64 "
            f"%{name} = hivm.hir.pointer_cast(%at{k}) : {type}"
            for k, (name, type) in enumerate(shared.items())
        )
        inner, outer = (
            ", ".join(f"%{name}: {type}" for name, type in listed.items())
            for listed in (everything, parameters)
        )
        names, types = ", ".join(f"%{name}" for name in everything), ", ".join(everything.values())
        header = (
            'module attributes {hacc.target = #hacc.target<"Ascend950PR_9589">} { '
            f"func.func private @threads({inner}) attributes {{hivm.vf_mode = #hivm.vf_mode<SIMT>, "
            f"nvvm.reqntid = array<i32: {threads}>}} {{ {constants} %t = ascend_dpx.thread_id_x "
            "%ti = arith.index_cast %t : i32 to index %lane = arith.remui %t, %i32 : i32 "
            "%warp = arith.divui %t, %i32 : i32"
        )
        return load(
            f"""{header}\n{body.strip()}\nreturn }} {others}
            func.func @test({outer}) attributes {{hacc.entry}} {{ {buffers} {before}
              call @threads({names}) : ({types}) -> ()
              {after} return }} }}"""
        )

    return build


@pytest.fixture
def run():
    """Launches without the checker and with it, from the same arrays, and expects one outcome."""

    def launch(program, *args, grid=1):
        copies = [arg.copy() if hasattr(arg, "copy") else arg for arg in args]
        program.launch(grid, *copies)
        with tilenpu.device("Ascend950", check=True):
            program.launch(grid, *args)
        for copy, arg in zip(copies, args, strict=True):
            assert not hasattr(arg, "tobytes") or copy.tobytes() == arg.tobytes()

    return launch


@pytest.fixture
def fault():
    def launch(program, *args, check=True, grid=1):
        with tilenpu.device("Ascend950", check=check), pytest.raises(tilenpu.DeviceError) as caught:
            program.launch(grid, *args)
        return caught.value

    return launch
