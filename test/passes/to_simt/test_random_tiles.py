"""Random `tile` programs give NumPy's values as SIMT code, and the checker finds no race.

The generator writes each statement as MLIR, and at once does the same to arrays of wrapping
integers. The code is straight, so that each barrier is the pass's own decision.
"""

import itertools
import math
import random

import numpy as np
import pytest

import tilenpu

SIZES = (1, 2, 3, 4, 5, 8, 16, 24, 32, 50, 64, 256)
LARGEST = 2048
MEMORY = 64 * LARGEST
BASE = "memref<?xi32>"
BINARY = {"addi": np.add, "subi": np.subtract, "xori": np.bitwise_xor, "muli": np.multiply}
COMBINERS = {"addi": np.add, "maxsi": np.maximum, "xori": np.bitwise_xor}
# Composes maps x -> a * x + b, which is associative but does not commute.
COMPOSE = """{ ^bb0(%a: i32, %b: i32, %c: i32, %d: i32):
  %ac = arith.muli %a, %c : i32
  %bc = arith.muli %b, %c : i32
  %sum = arith.addi %bc, %d : i32
  tile.yield %ac, %sum : i32, i32 }"""


def type_of(shape, element="i32"):
    return f"tensor<{'x'.join(map(str, shape))}x{element}>"


class Program:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.initial = np.random.default_rng(seed).integers(-99, 99, MEMORY, dtype=np.int32)
        self.memory, self.results = self.initial.copy(), []
        self.lines, self.tiles, self.names = [], [], itertools.count()
        self.load()
        kinds = [self.load, self.store, self.atomic, self.arange, self.reshape, self.transpose]
        kinds += [self.flip, self.broadcast, self.combine, self.combine, self.compose, self.sort]
        kinds += [self.gather, self.join, self.split, self.histogram, self.extract, self.slices]
        for _ in range(14):
            self.random.choice(kinds + [self.arithmetic] * 4)()
        for name, array in dict([*self.tiles[-2:], self.random.choice(self.tiles)]).items():
            start = sum(map(len, self.results))
            address = self.address("%out", start, self.dense(array.shape))
            self.lines.append(f"tile.store {name}, {address} : {type_of(array.shape)}, {BASE}")
            self.results.append(array.ravel())

    def text(self):
        head = f"func.func @kernel(%memory: {BASE}, %out: {BASE}) attributes {{tile.kernel}} {{"
        return "\n".join([head, *self.lines, "return\n}"])

    def emit(self, text, count=1):
        names = [f"%v{next(self.names)}" for _ in range(count)]
        self.lines.append(f"{', '.join(names)} = {text}")
        return names

    def define(self, text, *arrays):
        names = self.emit(text, len(arrays))
        self.tiles += zip(names, (array.astype(np.int32) for array in arrays), strict=True)
        return self.tiles[-1]

    def convert(self, text, source, result):
        return self.define(f"{text} : {type_of(source.shape)} -> {type_of(result.shape)}", result)

    def constant(self, number, type="index"):
        return self.emit(f"arith.constant {number} : {type}")[0]

    def pick(self, like=None):
        tiles = [each for each in self.tiles if like is None or each[1].shape == like.shape]
        name, array = self.random.choice(tiles[-3:])
        return name, array, self.random.randrange(array.ndim), type_of(array.shape)

    def shape(self):
        while math.prod(shape := self.random.choices(SIZES, k=self.random.randint(1, 3))) > LARGEST:
            pass
        return shape

    def dense(self, shape):
        return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]

    def address(self, base, offset, strides):
        return f"{base}[{self.constant(offset)}] strides[{', '.join(map(self.constant, strides))}]"

    def access(self, shape):
        """Accesses overlap often, so that their order matters."""
        strides = self.random.choice([self.dense(shape), self.dense(shape[::-1])[::-1]])
        offset = self.random.choice([0, 0, 1, 100])
        indices = np.indices(shape)
        upper = [self.random.choice([size, size, size - 1]) for size in shape]
        inside = np.all([index < bound for index, bound in zip(indices, upper, strict=True)], 0)
        bounds = ", ".join(map(self.constant, upper))
        text = f"{self.address('%memory', offset, strides)} upper[{bounds}]"
        return text, offset + np.tensordot(strides, indices, 1), inside

    def load(self):
        shape = self.pick()[1].shape if self.tiles and self.random.random() < 0.7 else self.shape()
        text, at, inside = self.access(shape)
        text += f" other({self.constant(7, 'i32')} : i32) : {BASE} -> {type_of(shape)}"
        self.define(f"tile.load {text}", np.where(inside, self.memory[at], 7))

    def store(self):
        name, x, _, type = self.pick()
        text, at, inside = self.access(x.shape)
        self.lines.append(f"tile.store {name}, {text} : {type}, {BASE}")
        self.memory[at[inside]] = x[inside]

    def atomic(self):
        name, x, _, type = self.pick()
        address = self.address("%memory", 3, self.dense(x.shape))
        target = self.memory[3 : 3 + x.size].reshape(x.shape)
        self.define(f"tile.atomic <add> {name}, {address} : {type}, {BASE}", target)
        target += x

    def arange(self):
        size = self.pick()[1].size
        self.define(
            f"tile.arange {self.constant(5, 'i32')} : {type_of([size])}", np.arange(size) + 5
        )

    def arithmetic(self):
        a, x, _, type = self.pick()
        b, y, _, _ = self.pick(like=x)
        name = self.random.choice(list(BINARY))
        self.define(f"arith.{name} {a}, {b} : {type}", BINARY[name](x, y))

    def reshape(self):
        name, x, _, _ = self.pick()
        rows = self.random.choice([n for n in SIZES if x.size % n == 0])
        self.convert(f"tile.reshape {name}", x, x.reshape(rows, -1))

    def transpose(self):
        name, x, _, _ = self.pick()
        order = self.random.sample(range(x.ndim), x.ndim)
        self.convert(f"tile.transpose {name} {order}", x, x.transpose(order))

    def flip(self):
        name, x, axis, type = self.pick()
        self.define(f"tile.flip {name} axis = {axis} : {type}", np.flip(x, axis))

    def broadcast(self):
        name, x, _, _ = self.pick()
        shape = [self.random.choice(SIZES) if size == 1 else size for size in x.shape]
        if math.prod(shape) <= LARGEST:
            self.convert(f"tile.broadcast {name}", x, np.broadcast_to(x, shape))

    def combine(self):
        name, x, axis, type = self.pick()
        combiner = self.random.choice(list(COMBINERS))
        body = f"%c = arith.{combiner} %a, %b : i32\n tile.yield %c : i32"
        region = f"{{ ^bb0(%a: i32, %b: i32): {body} }}"
        if self.random.random() < 0.6:
            op, y = "reduce", COMBINERS[combiner].reduce(x, axis, keepdims=True)
        else:
            op, y = "scan", COMBINERS[combiner].accumulate(x, axis)
        self.define(f"tile.{op} {name} axis = {axis} : {type} -> {type_of(y.shape)} {region}", y)

    def compose(self):
        a, x, axis, type = self.pick()
        b, y, _, _ = self.pick(like=x)
        [odd] = self.emit(f"arith.ori {a}, {self.constant('dense<1>', type)} : {type}")
        op, flag = self.random.choice([("reduce", ""), ("scan", ""), ("scan", "{reverse}")])
        results = [x | 1, y.copy()]
        scales, shifts = (
            np.moveaxis(each, axis, 0)[:: -1 if flag else 1, None] for each in results
        )
        for k in range(1, len(scales)):
            shifts[k] += shifts[k - 1] * scales[k]
            scales[k] *= scales[k - 1]
        results = [each.take([-1], axis) if op == "reduce" else each for each in results]
        types = f"{type}, {type} -> {', '.join(type_of(each.shape) for each in results)}"
        self.define(f"tile.{op} {odd}, {b} axis = {axis} {flag} : {types} {COMPOSE}", *results)

    def sort(self):
        name, x, axis, type = self.pick()
        y = np.flip(np.sort(x, axis), axis)
        self.define(f"tile.sort {name} axis = {axis} {{descending}} : {type}", y)

    def below(self, name, x, bound):
        size = self.constant(f"dense<{bound}>", type_of(x.shape))
        [index] = self.emit(f"arith.remui {name}, {size} : {type_of(x.shape)}")
        return index, x.view(np.uint32) % bound

    def gather(self):
        name, x, axis, type = self.pick()
        index, at = self.below(*self.pick(like=x)[:2], x.shape[axis])
        text = f"tile.gather {name}[{index}] axis = {axis} : {type}, {type} -> {type}"
        self.define(text, np.take_along_axis(x, at, axis))

    def histogram(self):
        name, x, _, _ = self.pick()
        index, at = self.below(*self.convert(f"tile.reshape {name}", x, x.ravel()), 50)
        self.convert(f"tile.histogram {index}", at, np.bincount(at, minlength=50)[:40])

    def join(self):
        a, x, _, type = self.pick()
        b, y, _, _ = self.pick(like=x)
        if 2 * x.size <= LARGEST:
            self.define(f"tile.join {a}, {b} : {type}", np.stack([x, y], -1))

    def split(self):
        name, x, _, _ = self.pick()
        if x.size % 2 == 0:
            name, x = self.convert(f"tile.reshape {name}", x, x.reshape(-1, 2))
            self.define(f"tile.split {name} : {type_of(x.shape)}", x[:, 0], x[:, 1])

    def extract(self):
        name, x, _, type = self.pick()
        at = tuple(map(self.random.randrange, x.shape))
        [scalar] = self.emit(f"tensor.extract {name}[{', '.join(map(self.constant, at))}] : {type}")
        [twice] = self.emit(f"arith.addi {scalar}, {scalar} : i32")
        self.define(f"tensor.splat {twice} : {type}", np.full(x.shape, x[at]) * 2)
        if self.random.random() < 0.3:
            self.lines.append(f"memref.store {scalar}, %memory[{self.constant(2)}] : {BASE}")
            self.memory[2] = x[at]

    def slices(self):
        name, x, _, type = self.pick()
        sizes = [self.random.randint(1, size) for size in x.shape]

        def window():
            starts = [self.random.randint(0, n - k) for n, k in zip(x.shape, sizes, strict=True)]
            text = f"[{', '.join(map(self.constant, starts))}] {sizes} {[1] * x.ndim}"
            return text, tuple(slice(i, i + k) for i, k in zip(starts, sizes, strict=True))

        (taken, source), (put, target) = window(), window()
        part, y = self.define(
            f"tensor.extract_slice {name}{taken} : {type} to {type_of(sizes)}", x[source]
        )
        whole = x.copy()
        whole[target] = y
        self.define(
            f"tensor.insert_slice {part} into {name}{put} : {type_of(sizes)} into {type}", whole
        )


@pytest.mark.parametrize("seed", range(40))
def test_values_match_numpy(seed):
    program = Program(seed)
    expected = np.concatenate(program.results)
    memory, out = program.initial.copy(), np.zeros_like(expected)
    options = {"compile_mode": "simt_only", "num_warps": (1, 2, 3, 4, 4, 8, 64)[seed % 7]}
    with tilenpu.device("Ascend950", check=True):
        tilenpu.compile(program.text(), "Ascend950", cache=False, **options).launch(
            (1,), memory, out
        )
    np.testing.assert_array_equal(out, expected, program.text())
    np.testing.assert_array_equal(memory, program.memory, program.text())
