"""Random kernels give the same values when tiny limits force every tile to be cut.

They compute on integers, so that the order of a sum does not matter.
"""

import math
import random
from typing import NamedTuple

import numpy as np
import pytest

import tilenpu
import tilenpu_dialects
from tilenpu._driver import run_pipeline
from tilenpu._passes.fit.fit_to_chip import FitToChip
from tilenpu_dialects import syntax

ARRAY_SIZE = 4096
ARRAYS = 3


class Tile(NamedTuple):
    name: str
    shape: tuple[int, ...]

    @property
    def type(self):
        return tensor(self.shape)


def tensor(shape, element="i32"):
    return f"tensor<{'x'.join(map(str, shape))}x{element}>"


class Kernel:
    """Reads and writes arrays %a0 to %a2, in place and at overlapping offsets too."""

    def __init__(self, seed, steps=10):
        self.random = random.Random(seed)
        self.lines, self.tiles, self.names, self.depth = [], [], 0, 0
        self.sizes = [self.random.choice([2, 3, 4, 6, 8, 12, 16, 17, 24]) for _ in range(2)]
        self.load()
        self.grow(steps)
        for tile in self.tiles[-2:]:
            self.store(tile)

    def __str__(self):
        arguments = ", ".join(f"%a{k}: memref<?xi32>" for k in range(ARRAYS))
        body = "\n".join(self.lines)
        return f"func.func @random({arguments}) attributes {{tile.kernel}} {{\n{body}\nreturn\n}}"

    def grow(self, steps):
        moves = [self.load, self.store, self.transpose, self.flip, self.reshape, self.reduce]
        moves += [self.scan, self.sort, self.gather, self.pairs, self.select, self.extract]
        moves += [self.binary] * 5 + [self.reduce, self.load, self.atomic, self.dot]
        moves += [self.loop, self.branch] * (self.depth < 2)
        for _ in range(steps):
            self.random.choice(moves)()

    def name(self):
        self.names += 1
        return f"%v{self.names}"

    def emit(self, text):
        name = self.name()
        self.lines.append(f"{name} = {text}")
        return name

    def define(self, shape, text):
        self.tiles.append(Tile(self.emit(text), tuple(shape)))
        return self.tiles[-1]

    def number(self, value, type="index"):
        return self.emit(f"arith.constant {value} : {type}")

    def pick(self):
        return self.random.choice(self.tiles[-4:])

    def pick_like(self, tile):
        alike = [other for other in self.tiles if other.shape == tile.shape]
        return self.random.choice(alike[-4:])

    def address(self, shape):
        order = list(range(len(shape)))
        if self.random.random() < 0.2:
            order.reverse()
        strides = [
            math.prod(shape[j] for j in order[order.index(k) + 1 :]) for k in range(len(shape))
        ]
        offset = self.number(self.random.choice([0, 0, 0, 5, 1024]))
        text = f"%a{self.random.randrange(ARRAYS)}[{offset}]"
        text += f" strides [{', '.join(map(self.number, strides))}]"
        if self.random.random() < 0.4:
            text += f" lower [{', '.join(self.number(self.random.randrange(2)) for _ in shape)}]"
            text += f" upper [{', '.join(self.number(size - 1) for size in shape)}]"
        return text

    def load(self, shape=None):
        shape = shape or self.random.choice([self.sizes, self.sizes[::-1], [math.prod(self.sizes)]])
        text = f"tile.load {self.address(shape)} other({self.number(7, 'i32')} : i32)"
        return self.define(shape, f"{text} : memref<?xi32> -> {tensor(shape)}")

    def store(self, tile=None):
        x = tile or self.pick()
        self.lines.append(f"tile.store {x.name}, {self.address(x.shape)} : {x.type}, memref<?xi32>")

    def atomic(self):
        x = self.pick()
        self.emit(f"tile.atomic <add> {x.name}, {self.address(x.shape)} : {x.type}, memref<?xi32>")

    def binary(self):
        x = self.pick()
        y, op = self.pick_like(x), self.random.choice(["addi", "subi", "muli", "maxsi"])
        return self.define(x.shape, f"arith.{op} {x.name}, {y.name} : {x.type}")

    def select(self):
        x = self.pick()
        y, z = self.pick_like(x), self.indices(x.shape, 5)
        mask = self.emit(f"arith.cmpi slt, {x.name}, {y.name} : {x.type}")
        types = f"{tensor(x.shape, 'i1')}, {x.type}"
        self.define(x.shape, f"arith.select {mask}, {x.name}, {z} : {types}")

    def indices(self, shape, bound):
        flat = tensor([math.prod(shape)])
        counted = self.emit(f"tile.arange {self.number(3, 'i32')} : {flat}")
        divisor = self.emit(f"arith.constant dense<{bound}> : {flat}")
        wrapped = self.emit(f"arith.remsi {counted}, {divisor} : {flat}")
        return self.emit(f"tile.reshape {wrapped} : {flat} -> {tensor(shape)}")

    def transpose(self):
        x = self.pick()
        order = self.random.sample(range(len(x.shape)), len(x.shape))
        shape = [x.shape[k] for k in order]
        self.define(shape, f"tile.transpose {x.name} {order} : {x.type} -> {tensor(shape)}")

    def along_axis(self):
        x = self.pick()
        return x, self.random.randrange(len(x.shape))

    def flip(self):
        x, axis = self.along_axis()
        self.define(x.shape, f"tile.flip {x.name} axis = {axis} : {x.type}")

    def sort(self):
        x, axis = self.along_axis()
        order = self.random.choice(["", "{descending}"])
        self.define(x.shape, f"tile.sort {x.name} axis = {axis} {order} : {x.type}")

    def gather(self):
        x, axis = self.along_axis()
        at, types = self.indices(x.shape, x.shape[axis]), f"{x.type}, {x.type} -> {x.type}"
        self.define(x.shape, f"tile.gather {x.name}[{at}] axis = {axis} : {types}")

    def reshape(self):
        x, shape = self.pick(), []
        rest = math.prod(x.shape)
        for _ in range(self.random.randrange(3)):
            shape.append(self.random.choice([n for n in range(1, rest + 1) if rest % n == 0]))
            rest //= shape[-1]
        shape.append(rest)
        self.define(shape, f"tile.reshape {x.name} : {x.type} -> {tensor(shape)}")

    def pairs(self):
        x = self.pick()
        joined = self.emit(f"tile.join {x.name}, {self.pick_like(x).name} : {x.type}")
        type, first, second = tensor([*x.shape, 2]), self.name(), self.name()
        squared = self.emit(f"arith.muli {joined}, {joined} : {type}")
        self.lines.append(f"{first}, {second} = tile.split {squared} : {type}")
        self.define(x.shape, f"arith.subi {first}, {second} : {x.type}")

    def combiner(self):
        a, b, c = self.name(), self.name(), self.name()
        combine = f"{c} = arith.{self.random.choice(['addi', 'maxsi'])} {a}, {b} : i32"
        return f"{{\n^bb0({a}: i32, {b}: i32):\n{combine}\ntile.yield {c} : i32\n}}"

    def reduce(self):
        x, axis = self.along_axis()
        kept = tensor([1 if k == axis else size for k, size in enumerate(x.shape)])
        total = self.emit(
            f"tile.reduce {x.name} axis = {axis} : {x.type} -> {kept} {self.combiner()}"
        )
        wide = self.emit(f"tile.broadcast {total} : {kept} -> {x.type}")
        self.define(x.shape, f"arith.subi {self.pick_like(x).name}, {wide} : {x.type}")

    def scan(self):
        x, axis = self.along_axis()
        way = self.random.choice(["", "{reverse}"])
        types = f"{x.type} -> {x.type}"
        self.define(x.shape, f"tile.scan {x.name} axis = {axis} {way} : {types} {self.combiner()}")

    def extract(self):
        x = self.pick()
        at = ", ".join(self.number(self.random.randrange(size)) for size in x.shape)
        element = self.emit(f"tensor.extract {x.name}[{at}] : {x.type}")
        filled = self.emit(f"tensor.splat {element} : {x.type}")
        self.define(x.shape, f"arith.addi {x.name}, {filled} : {x.type}")

    def dot(self):
        x = self.pick()
        if len(x.shape) != 2 or max(x.shape) > 24:
            return
        y = self.load([x.shape[1], self.random.choice(self.sizes)])
        acc = self.load([x.shape[0], y.shape[1]])
        types = [tensor(each.shape, "i8") for each in (x, y)]
        a, b = (
            self.emit(f"arith.trunci {each.name} : {each.type} to {type}")
            for each, type in zip((x, y), types, strict=True)
        )
        self.define(acc.shape, f"tile.dot {a}, {b}, {acc.name} : {', '.join(types)} -> {acc.type}")

    def region(self, like, arguments=()):
        outer = list(self.tiles)
        self.tiles += arguments
        self.depth += 1
        self.grow(3)
        self.lines.append(f"scf.yield {self.pick_like(like).name} : {like.type}\n}}")
        self.tiles = outer
        self.depth -= 1

    def loop(self):
        x = self.pick()
        lower, upper, step = map(self.number, (0, self.random.choice([0, 2, 3]), 1))
        carried = Tile(self.name(), x.shape)
        result = self.emit(
            f"scf.for {self.name()} = {lower} to {upper} step {step} "
            f"iter_args({carried.name} = {x.name}) -> {x.type} {{"
        )
        self.region(x, [carried])
        self.tiles.append(Tile(result, x.shape))

    def branch(self):
        x = self.pick()
        flag = self.emit(f"memref.load %a0[{self.number(ARRAY_SIZE - 1)}] : memref<?xi32>")
        condition = self.emit(f"arith.cmpi sgt, {flag}, {self.number(0, 'i32')} : i32")
        result = self.emit(f"scf.if {condition} -> {x.type} {{")
        self.region(x)
        self.lines.append("else {")
        self.region(x)
        self.tiles.append(Tile(result, x.shape))


def fitted(source, limits):
    with tilenpu_dialects.context():
        module = syntax.parse(source, "random.mlir")
        run_pipeline(module, [limits], verify_each=True)
        return syntax.print_op(module)


def final_arrays(source, seed):
    rng = np.random.default_rng(seed)
    arrays = [rng.integers(-9, 9, ARRAY_SIZE, np.int32) for _ in range(ARRAYS)]
    with tilenpu.device(check=True):
        tilenpu.compile(source, cache=False).launch((1,), *arrays)
    return arrays


@pytest.mark.parametrize("seed", range(12))
def test_values_do_not_depend_on_the_limits(seed):
    source, choose = str(Kernel(seed)), random.Random(seed).choice
    limits = FitToChip(choose([4, 8, 16, 32, 64]), choose([0, 16, 64]), choose([0, 16, 64]))
    np.testing.assert_array_equal(
        final_arrays(fitted(source, limits), seed), final_arrays(source, seed)
    )
