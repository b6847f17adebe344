"""Builders of small kernels in finished HIVM."""

import re

import ml_dtypes
import numpy as np
import pytest

import tilenpu

SPACES = {"gm": "gm", "ub": "ub", "l1": "cbuf", "l0c": "cc"}
ELEMENTS = {"float16": "f16", "bfloat16": "bf16", "float32": "f32", "bool": "i1"}


def spell_spaces(text):
    """`#ub` stands for `#hivm.address_space<ub>`, and so on."""
    for alias, space in SPACES.items():
        text = text.replace(f"#{alias}>", f"#hivm.address_space<{space}>>")
    return text


def element_of(dtype):
    name = np.dtype(dtype).name
    return ELEMENTS.get(name) or name.replace("uint", "ui").replace("int", "i")


def memref(array, space):
    return f"memref<{'x'.join([*map(str, array.shape), element_of(array.dtype)])}, #{space}>"


@pytest.fixture
def load():
    return lambda text: tilenpu.load(spell_spaces(text))


def function(name, parameters, body, core):
    """The body starts on line 2. It may use `%cN` (an index) and `%aN` (an i64) for any N."""
    constants = " ".join(
        f"%{prefix}{n} = arith.constant {n} : {'index' if prefix == 'c' else 'i64'}"
        for prefix, n in sorted(set(re.findall(r"%([ac])(\d+)\b", body)))
    )
    attributes = f"hacc.entry, hivm.func_core_type = #hivm.func_core_type<{core}>"
    header = f"func.func @{name}({parameters}) attributes {{{attributes}}}"
    return f"{header} {{ {constants}\n{body}\nreturn }}"


@pytest.fixture
def kernel(load):
    """Loads a kernel of one function, after the aliases in `types`."""

    def build(parameters, body, core="AIV", types=""):
        return load(f"{types} {function('test', parameters, body, core)}")

    return build


@pytest.fixture
def run_op(kernel):
    """Runs one vector op under the checker, and returns its outputs.

    `op` has `{ins}` and `{outs}` in it. An input is an array or a NumPy scalar, and an output is
    `(shape, dtype)`. Masks travel as packed bits.
    """

    def run(op, inputs, outputs):
        results = [np.zeros(shape, dtype) for shape, dtype in outputs]
        values = [*inputs, *results]
        args = [
            np.packbits(value, bitorder="little") if value.dtype == bool else value
            for value in values
        ]
        parameters, types, before, after = [], [], [], []
        for i, (value, arg) in enumerate(zip(values, args, strict=True)):
            if value.ndim == 0:
                types.append(element_of(value.dtype))
                parameters.append(f"%v{i}: {types[-1]}")
                continue
            args[i] = flat = arg.reshape(-1).view(np.int8)
            types.append(memref(value, "ub"))
            near, far = memref(flat, "ub"), memref(flat, "gm")
            parameters.append(f"%gm{i}: {far}")
            before += [
                f"%at{i} = arith.constant {32768 * i} : i64",
                f"%v{i} = hivm.hir.pointer_cast(%at{i}) : {types[-1]}",
                f"%ub{i} = hivm.hir.pointer_cast(%at{i}) : {near}",
                f"hivm.hir.load ins(%gm{i} : {far}) outs(%ub{i} : {near})",
            ]
            if i >= len(inputs):
                after.append(f"hivm.hir.store ins(%ub{i} : {near}) outs(%gm{i} : {far})")

        def clause(keyword, indices):
            names = ", ".join(f"%v{i}" for i in indices)
            return f"{keyword}({names} : {', '.join(types[i] for i in indices)})"

        ins, outs = range(len(inputs)), range(len(inputs), len(values))
        line = op.format(ins=clause("ins", ins), outs=clause("outs", outs), types=types)
        barrier = "hivm.hir.pipe_barrier[<PIPE_ALL>]"
        body = "\n".join([*before, barrier, f"hivm.hir.{line}", barrier, *after])
        with tilenpu.device(check=True):
            kernel(", ".join(parameters), body).launch(1, *args)
        for result, packed in zip(results, args[len(inputs) :], strict=True):
            if result.dtype == bool:
                result.flat = np.unpackbits(packed.view(np.uint8), bitorder="little")
        return results[0] if len(results) == 1 else results

    return run


@pytest.fixture
def random():
    """Seeded values that fill an integer type, or are floats of a few units."""
    generator = np.random.default_rng(0)

    def values(shape, dtype):
        if dtype is bool:
            return generator.random(shape) < 0.5
        if dtype is ml_dtypes.bfloat16 or np.issubdtype(dtype, np.floating):
            return (3 * generator.standard_normal(shape)).astype(dtype)
        limits = np.iinfo(dtype)
        return generator.integers(limits.min, limits.max, shape, dtype, endpoint=True)

    return values


@pytest.fixture
def mixed(load):
    """Loads a kernel for one cube core and its two vector cores, or its one."""

    def build(parameters, cube, vector, types="", workspace=0, sub_blocks=2, target="Ascend910B1"):
        def host(kind, value):
            return (
                f"func.func @{kind}() -> i64 attributes"
                f" {{hacc.host_func_type = #hacc.host_func_type<infer_{kind}_function>}}"
                f" {{ %0 = arith.constant {value} : i64 return %0 : i64 }}"
            )

        module = f' module attributes {{hacc.target = #hacc.target<"{target}">}} {{ '
        return load(
            "\n".join(
                [
                    types + module + function("test_mix_aic", parameters, cube, "AIC"),
                    function("test_mix_aiv", parameters, vector, "AIV"),
                    host("workspace_shape", workspace),
                    host("task_type", 30 + sub_blocks) + "}",
                ]
            )
        )

    return build
