"""Runs the body of a vector function on arrays."""

import re

import numpy as np
import pytest

import tilenpu

FLOATS = {"float16": "f16", "bfloat16": "bf16", "float32": "f32"}
FLOAT8 = {"float8_e4m3fn": "f8E4M3FN", "float8_e5m2": "f8E5M2"}
BARRIER = "hivm.hir.pipe_barrier[<PIPE_ALL>]"
PROLOGUE = "hivm.hir.set_ctrl false at ctrl[60] hivm.hir.set_ctrl true at ctrl[48]"


def element_of(dtype):
    name = np.dtype(dtype).name
    return (FLOATS | FLOAT8).get(name) or name.lstrip("u").replace("int", "i").replace("bool", "i1")


@pytest.fixture
def spell():
    return element_of


@pytest.fixture
def on_950(load):
    """Loads functions as a module for a chip. `%cN` is the index N in each."""

    def build(*functions, target="Ascend950"):
        def with_constants(function):
            numbers = sorted(set(re.findall(r"%c(\d+)\b", function)))
            constants = " ".join(f"%c{n} = arith.constant {n} : index" for n in numbers)
            return function.replace("{\n", f"{{ {constants}\n", 1)

        body = "\n".join(map(with_constants, functions))
        return load(f'module attributes {{hacc.target = #hacc.target<"{target}">}} {{ {body} }}')

    return build


@pytest.fixture
def run(on_950):
    """Copies each array to UB, calls the function, and returns the arrays as it left them.

    The body starts on line 2. Array `a` is `%a`, of type `!a`; masks travel as packed bits. Those
    in `fresh` are not copied in, and those in `scratch` neither way.
    """

    def call(body, fresh="", scratch="", check=True, prologue=PROLOGUE, **arrays):
        parameters, before, after, args = [], [], [], []
        types = {}
        for i, (name, array) in enumerate(arrays.items()):
            data = np.packbits(array, bitorder="little") if array.dtype == bool else array.copy()
            args.append(data.reshape(-1).view(np.int8))
            types[name] = (
                f"memref<{'x'.join([*map(str, array.shape), element_of(array.dtype)])}, #ub>"
            )
            far, near = (f"%{at}{i} : memref<{data.nbytes}xi8, #{at}>" for at in ("gm", "ub"))
            parameters.append(far)
            before.append(f"%at{i} = arith.constant {4096 * i} : i64")
            before.append(f"%{name} = hivm.hir.pointer_cast(%at{i}) : {types[name]}")
            before.append(f"%ub{i} = hivm.hir.pointer_cast(%at{i}) {near[near.index(':') :]}")
            if name not in fresh + scratch:
                before.append(f"hivm.hir.load ins({far}) outs({near})")
            if name not in scratch:
                after.append(f"hivm.hir.store ins({near}) outs({far})")
        body = re.sub(r"!(\w)\b", lambda alias: types[alias[1]], body)
        listed = ", ".join(f"%{name}: {type}" for name, type in types.items())
        operands = ", ".join(f"%{name}" for name in types)
        calling = f"func.call @f({operands}) : ({', '.join(types.values())}) -> ()"
        lines = "\n".join([*before, f"{prologue} {BARRIER}", calling, BARRIER, *after])
        program = on_950(
            f"func.func @f({listed}) attributes {{hivm.vector_function}} {{\n{body}\nreturn }}",
            f"func.func @test({', '.join(parameters)}) {{\n{lines}\nreturn }}",
        )
        with tilenpu.device("Ascend950", check=check):
            program.launch(1, *args)
        return {
            name: np.unpackbits(data.view(np.uint8), bitorder="little")[: array.size].view(bool)
            if array.dtype == bool
            else data.view(array.dtype).reshape(array.shape)
            for (name, array), data in zip(arrays.items(), args, strict=True)
        }

    return call
