"""`least_scratch_type()` against the sizes that the vendor's compiler allocates."""

import re
import subprocess
from pathlib import Path

import pytest

from tilenpu_dialects import context, hivm, syntax

vendor = pytest.importorskip("ascendnpuir")

SHAPES = ["6", "64", "200", "1000", "1x64", "3x8", "8x8", "5x100", "16x128", "4x512"]
MATRICES = [shape for shape in SHAPES if "x" in shape]


def with_one(shape, axis):
    sizes = shape.split("x")
    sizes[axis] = "1"
    return "x".join(sizes)


def last_axis(shape):
    return shape.count("x")


def cases():
    """Each op, with its tiles written as `[SHAPExTYPE]` and its scalars as `[TYPE]`."""
    for s in SHAPES:
        for t in ("f32", "f16", "i32"):
            tile, column, axis = f"[{s}x{t}]", f"[{with_one(s, -1)}x{t}]", last_axis(s)
            yield f"vadd ins({tile} {column}) outs({tile}) broadcast = [{axis}]"
            yield f"vsub ins({tile} [{t}]) outs({tile})"
            yield f"vsel ins([{s}xi1] {tile} [{t}]) outs({tile})"
            yield f"vcast ins([{s}xi1]) outs({tile})"
            yield f"vgather ins({tile}) indices([{s}xi32]) outs({tile})"
            for kind in ("sum", "max", "prod"):
                yield f"vreduce <{kind}> ins({tile}) outs({column}) reduce_dims = [{axis}]"
        tile = f"[{s}xi32]"
        yield f"vxor ins({tile} {tile}) outs({tile})"
        yield f"vpow ins({tile} {tile}) outs({tile})"
        yield f"vcast ins({tile}) outs([{s}xi8]) round_mode = <truncwithoverflow>"
        yield f"vsel ins([{s}xi8] [{s}xi64] [{s}xi64]) outs([{s}xi64])"
        yield f"vmulextended ins([{s}xi16] [{s}xi16]) outs([{s}xi16] [{s}xi16])"
        for t, order in (("f32", "true"), ("f16", "false")):
            yield f"vsort ins([{s}x{t}]) outs([{s}x{t}]) descending = {order} sort_axis = -1"
    for s in MATRICES:
        yield f"vreduce <sum> ins([{s}xf32]) outs([{with_one(s, 0)}xf32]) reduce_dims = [0]"
        yield f"vreduce <sum> ins([2x{s}xf32]) outs([2x{with_one(s, 1)}xf32]) reduce_dims = [2]"
        for t, axis in (("f32", 0), ("f16", 0), ("f32", 1)):
            outs = f"outs([{with_one(s, axis)}x{t}] [{with_one(s, axis)}xi32])"
            yield f"vreduce <min_with_index_left> ins([{s}x{t}]) {outs} reduce_dims = [{axis}]"
        for t in ("f16", "f32", "i64"):
            for axis in (0, 1):
                source = with_one(s, axis)
                yield f"vbrc ins([{source}x{t}]) outs([{s}x{t}]) broadcast_dims = [{axis}]"


def as_function(number, case):
    definitions = []

    def operands(match):
        names, types = [], []
        for spelled in re.findall(r"\[(\w+)\]", match[0]):
            is_tile = "x" in spelled
            names.append(f"%v{len(definitions)}")
            types.append(f"memref<{spelled}, #hivm.address_space<ub>>" if is_tile else spelled)
            value = (
                "memref.alloc()" if is_tile else f"arith.constant {'1.0' if 'f' in spelled else 1}"
            )
            definitions.append(f"{names[-1]} = {value} : {types[-1]}")
        return f"({', '.join(names)} : {', '.join(types)})"

    op = re.sub(r"\(\[.*?\]\)", operands, case)
    return "\n".join([f"func.func @f{number}() {{", *definitions, f"hivm.hir.{op}", "return }\n"])


def test_sizes_are_the_vendors():
    listed = list(cases())
    text = "".join(as_function(number, case) for number, case in enumerate(listed))
    tool = Path(vendor.__file__).parent / "bin" / "bishengir-opt"
    allocated = subprocess.run(
        [tool, "--hivm-alloc-extra-buffer"], input=text, text=True, capture_output=True, check=True
    ).stdout

    def spelled(type):
        return type and f"{type.shape[0]}x{type.element_type}"

    with context():
        module = syntax.parse(allocated, "allocated.mlir")
        bodies = [function.regions[0].blocks[0] for function in module.body]
        ops = [op for body in bodies for op in body if isinstance(op, hivm.VectorOp)]
        ours = [spelled(op.least_scratch_type()) for op in ops]
        theirs = [spelled(op.temp_buffer and op.temp_buffer.type) for op in ops]
    assert dict(zip(listed, ours, strict=True)) == dict(zip(listed, theirs, strict=True))
