"""Random chains of arithmetic, rearrangements and reductions, fused into vector functions.

Values are small integers, so that sums are exact in any order.
"""

import math
import os
import random

import numpy as np
import pytest

SIZES = [1, 2, 3, 8, 16, 24, 64, 70, 128]
TYPES = {"i8": np.int8, "i16": np.int16, "i32": np.int32, "i64": np.int64}
ARITHMETIC = {"addi": np.add, "subi": np.subtract, "muli": np.multiply, "maxsi": np.maximum}
COMBINERS = {"addi": np.add, "maxsi": np.maximum, "minsi": np.minimum, "xori": np.bitwise_xor}
LARGEST = 4096

pytestmark = pytest.mark.parametrize("chip", ["Ascend950"])


def element(array):
    return "i1" if array.dtype == bool else f"i{8 * array.itemsize}"


def tile(array):
    return f"tensor<{'x'.join(map(str, array.shape))}x{element(array)}>"


class Chain:
    """Each step is written twice: as MLIR, and as the array that it gives."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines, self.inputs, self.arrays = [], [], {}
        shape = [LARGEST + 1]
        while math.prod(shape) > LARGEST:
            shape = self.random.choices(SIZES, k=self.random.randint(1, 3))
        self.last = self.input(shape, self.random.choice(list(TYPES.values())))
        steps = [self.arithmetic, self.arithmetic, self.select, self.convert, self.reduce]
        steps += [self.transpose, self.flip, self.reshape, self.slice, self.gather, self.index]
        for step in self.random.choices(steps, k=14):
            self.last = step(self.last, self.arrays[self.last])

    def input(self, shape, dtype, low=-9, high=9):
        name = f"%x{len(self.inputs)}"
        numbers = np.random.default_rng(len(self.lines)).integers(low, high, shape)
        self.arrays[name] = numbers.astype(dtype)
        self.inputs.append(self.arrays[name])
        return name

    def define(self, text, array):
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {text.replace('RESULT', tile(array))}")
        self.arrays[name] = array
        return name

    def moved(self, op, name, array, clause=""):
        return self.define(f"{op} {name} {clause} : {tile(self.arrays[name])} -> RESULT", array)

    def spread(self, name, like):
        return self.moved("tile.broadcast", name, np.broadcast_to(self.arrays[name], like.shape))

    def partner(self, x):
        """An earlier tile of this type, or a new one that is repeated along some axes."""
        if self.random.random() < 0.6:
            return self.random.choice([n for n, a in self.arrays.items() if tile(a) == tile(x)])
        return self.spread(self.input([self.random.choice([1, n]) for n in x.shape], x.dtype), x)

    def arithmetic(self, name, x, other=None):
        op, other = self.random.choice(list(ARITHMETIC)), other or self.partner(x)
        result = ARITHMETIC[op](x, self.arrays[other])
        return self.define(f"arith.{op} {name}, {other} : RESULT", result)

    def select(self, name, x):
        a, b = self.partner(x), self.partner(x)
        less = self.define(f"arith.cmpi slt, {name}, {a} : {tile(x)}", x < self.arrays[a])
        less = self.flip(less, self.arrays[less]) if self.random.random() < 0.3 else less
        mask = self.arrays[less]
        text = f"arith.select {less}, {name}, {b} : {tile(mask)}, RESULT"
        return self.define(text, np.where(mask, x, self.arrays[b]))

    def convert(self, name, x, dtype=None):
        result = x.astype(dtype or self.random.choice(list(TYPES.values())))
        op = "extsi" if result.itemsize > x.itemsize else "trunci"
        text = f"arith.{op} {name} : {tile(x)} to RESULT"
        return name if result.dtype == x.dtype else self.define(text, result)

    def reduce(self, name, x):
        op, axis = self.random.choice(list(COMBINERS)), self.random.randrange(x.ndim)
        total, e = COMBINERS[op].reduce(x, axis, x.dtype, keepdims=True), element(x)
        text = f"""tile.reduce {name} axis = {axis} : {tile(x)} -> RESULT {{
            ^bb0(%a: {e}, %b: {e}):
              %c = arith.{op} %a, %b : {e}
              tile.yield %c : {e}
            }}"""
        return self.arithmetic(name, x, self.spread(self.define(text, total), x))

    def transpose(self, name, x):
        order = self.random.sample(range(x.ndim), x.ndim)
        return self.moved("tile.transpose", name, x.transpose(order), order)

    def flip(self, name, x):
        axis = self.random.randrange(x.ndim)
        return self.define(f"tile.flip {name} axis = {axis} : RESULT", np.flip(x, axis))

    def reshape(self, name, x):
        rows = self.random.choice([n for n in SIZES if x.size % n == 0])
        return self.moved("tile.reshape", name, x.reshape(rows, -1))

    def slice(self, name, x):
        starts = [self.random.randint(0, n // 4) for n in x.shape]
        steps = self.random.choices([1, 1, 1, 2], k=x.ndim)
        part = x[tuple(map(slice, starts, x.shape, steps))]
        text = f"tensor.extract_slice {name}{starts} {list(part.shape)} {steps}"
        return self.define(f"{text} : {tile(x)} to RESULT", part)

    def gather(self, name, x):
        axis = self.random.randrange(x.ndim)
        picks = self.input(x.shape, np.int32, 0, x.shape[axis])
        types = f"{tile(x)}, {tile(self.arrays[picks])} -> RESULT"
        result = np.take_along_axis(x, self.arrays[picks], axis)
        return self.define(f"tile.gather {name}[{picks}] axis = {axis} : {types}", result)

    def index(self, name, x):
        axis = self.random.randrange(x.ndim)
        line = np.arange(5, 5 + x.shape[axis], dtype=np.int32)
        shape = [n if k == axis else 1 for k, n in enumerate(x.shape)]
        counted = self.define("tile.arange %five : RESULT", line)
        wide = self.spread(self.moved("tile.reshape", counted, line.reshape(shape)), x)
        return self.arithmetic(name, x, self.convert(wide, self.arrays[wide], x.dtype))


def check(evaluate, lines, inputs, wanted):
    """`wanted` maps the names of tiles to their values."""
    copies = [
        f"%y{k} = tile.reshape {name} : {tile(array)} -> !y{k}"
        for k, (name, array) in enumerate(wanted.items())
    ]
    code = "\n".join(["%five = arith.constant 5 : i32", *lines, *copies])
    results = evaluate(code, inputs, list(wanted.values()))
    for (name, want), got in zip(wanted.items(), results, strict=True):
        np.testing.assert_array_equal(got, want, err_msg=f"{name} of\n{code}")


@pytest.mark.parametrize("seed", range(int(os.environ.get("RANDOM_PROGRAMS", "8"))))
def test_random_chains(evaluate, seed):
    chain = Chain(seed)
    names = [chain.last, *chain.random.choices(list(chain.arrays), k=2)]
    check(evaluate, chain.lines, chain.inputs, {name: chain.arrays[name] for name in names})


@pytest.mark.parametrize(("count", "op"), [(40, "addi"), (12, "cmpi slt,")])
def test_more_live_values_than_registers(evaluate, count, op):
    x, lines = np.arange(200, dtype=np.int32), ["%t0 = arith.addi %x0, %x0 : !x0"]
    for k in range(count):
        lines.append(f"%c{k} = arith.constant dense<{7 * k}> : !x0")
        lines.append(f"%a{k} = arith.{op} %x0, %c{k} : !x0")
    total = 2 * x
    for k in range(count):
        if op == "addi":
            lines.append(f"%t{k + 1} = arith.xori %t{k}, %a{k} : !x0")
            total = total ^ (x + 7 * k)
        else:
            lines.append(f"%t{k + 1} = arith.select %a{k}, %t{k}, %c{k} : tensor<200xi1>, !x0")
            total = np.where(x < 7 * k, total, np.int32(7 * k))
    check(evaluate, lines, [x], {f"%t{count}": total})
