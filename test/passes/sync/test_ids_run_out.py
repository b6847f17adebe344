"""Kernels that want more flags at once than the chip has ids."""

import re

import numpy as np

import tilenpu

COUNT = 20


def numbered(*templates):
    return "\n".join(
        template.format(i=i, at=256 * i) for template in templates for i in range(COUNT)
    )


def kernel(*templates):
    return f"""func.func @many(%x: memref<?xf32>, %y: memref<?xf32>) attributes {{tile.kernel}} {{
        %one = arith.constant 1 : index
        %side = arith.constant 16 : index
        {numbered("%at{i} = arith.constant {at} : index")}
        {numbered("%a{i} = tile.load %x[%at{i}] strides [%side, %one] : memref<?xf32> -> !t")}
        {numbered(*templates)}
        {numbered("tile.store %b{i}, %y[%at{i}] strides [%side, %one] : !t, memref<?xf32>")}
        return
        }}""".replace("!t", "tensor<16x16xf32>")


def run(program):
    x = np.random.default_rng(0).integers(-3, 4, (COUNT, 16, 16)).astype(np.float32)
    y = np.zeros_like(x)
    with tilenpu.device(check=True):
        program.launch(1, x, y)
    return x, y


def test_event_ids():
    program = tilenpu.compile(kernel("%b{i} = math.absf %a{i} : !t"))
    assert "<PIPE_MTE2>, <PIPE_V>, <EVENT_ID7>" in program.ir("hivm")
    x, y = run(program)
    np.testing.assert_array_equal(y, abs(x))


def test_cross_core_ids():
    program = tilenpu.compile(
        kernel(
            "%zero{i} = arith.constant dense<0.0> : !t",
            "%p{i} = tile.dot %a{i}, %a{i}, %zero{i} : !t, !t -> !t",
            "%b{i} = math.absf %p{i} : !t",
        )
    )
    assert len(set(re.findall(r"flag = (\d+)", program.ir("hivm")))) == 16
    x, y = run(program)
    np.testing.assert_array_equal(y, abs(x @ x))
