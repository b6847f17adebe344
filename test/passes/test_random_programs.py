"""Random `tile` programs give NumPy's values with a silent checker, which a lost flag wakes.

The generator writes each statement twice: as MLIR, and as a step that does the same to arrays.
Values are small integers, so that products are exact in any order.
"""

import itertools
import os
import re

import numpy as np
import pytest
from hypothesis import HealthCheck, assume, given, note, settings
from hypothesis import strategies as st

import tilenpu

SIDE = 16
SLOTS = 3  # tiles that each program owns in each array
ARRAYS = ("%x", "%y", "%z")
COUNTS = ("%n0", "%n1", "%n2", "%n3")  # arguments, so that no loop or branch folds away
TILE = f"tensor<{SIDE}x{SIDE}xf32>"
BASE = "memref<?xf32>"
ELEMENTWISE = {"addf": np.add, "subf": np.subtract, "maximumf": np.maximum, "minimumf": np.minimum}
EXACT = 2**24

_names = (f"%v{number}" for number in itertools.count())


class Block:
    """Statements, and the tiles and indices that later ones may use."""

    def __init__(self, random, tiles=(), indices=COUNTS, depth=0, dots=False):
        self.random, self.depth, self.dots = random, depth, dots
        self.tiles, self.indices = list(tiles), list(indices)
        self.lines, self.steps = [], []

    def run(self, env):
        for step in self.steps:
            step(env)

    def define(self, text, compute, *operands, into=None):
        name = next(_names)
        self.lines.append(f"{name} = {text}")
        self.steps.append(lambda env: env.update({name: compute(*(env[o] for o in operands))}))
        (self.tiles if into is None else into).append(name)
        return name

    def pick(self, count):
        return [self.random.choice(self.tiles[-6:]) for _ in range(count)]

    def fill(self, count):
        kinds = [self.load, self.store, self.arithmetic] * 2 + [self.select, self.transpose]
        kinds += [self.row_maximum, self.scalar_load, self.scalar_store, self.atomic]
        kinds += [self.dot] * 3 * self.dots
        kinds += [self.for_loop, self.for_loop, self.while_loop, self.branch] * (self.depth < 2)
        for _ in range(count):
            self.random.choice(kinds)()

    def place(self):
        """An array, and the offset of one of this program's tiles in it."""
        index = self.random.choice(self.indices)
        slot = self.define(
            f"arith.remui {index}, %slots : index", lambda i: i % SLOTS, index, into=[]
        )
        start = self.define(
            f"arith.muli {slot}, %size : index", lambda i: i * SIDE**2, slot, into=[]
        )
        offset = self.define(f"arith.addi %mine, {start} : index", np.add, "%mine", start, into=[])
        return self.random.choice(ARRAYS), offset

    def access(self):
        """The text of a tile's address, and the operands of `window` for it."""
        array, offset = self.place()
        rows, columns = (self.random.choice(["%side"] * 5 + self.indices) for _ in range(2))
        bounds = "" if rows == columns == "%side" else f" upper [{rows}, {columns}]"
        return f"{array}[{offset}] strides [%side, %one]{bounds}", (array, offset, rows, columns)

    def load(self):
        address, operands = self.access()
        text = f"tile.load {address} other(%zero : f32) : {BASE} -> {TILE}"
        self.define(text, lambda *where: padded(window(*where)), *operands)

    def store(self, text="tile.store", combine=lambda old, new: new):
        (tile,), (address, operands) = self.pick(1), self.access()
        self.lines.append(f"{text} {tile}, {address} : {TILE}, {BASE}")

        def step(env):
            target = window(*(env[operand] for operand in operands))
            target[:] = combine(target, env[tile][: target.shape[0], : target.shape[1]])

        self.steps.append(step)

    def atomic(self):
        self.store(f"{next(_names)} = tile.atomic <add>", np.add)

    def scalar_load(self):
        array, offset = self.place()
        text = f"memref.load {array}[{offset}] : {BASE}"
        scalar = self.define(text, lambda a, at: a[at], array, offset, into=[])
        self.define(f"tensor.splat {scalar} : {TILE}", lambda s: np.full((SIDE, SIDE), s), scalar)

    def scalar_store(self):
        (tile,), (array, offset) = self.pick(1), self.place()
        text = f"tensor.extract {tile}[%one, %one] : {TILE}"
        scalar = self.define(text, lambda t: t[1, 1], tile, into=[])
        self.lines.append(f"memref.store {scalar}, {array}[{offset}] : {BASE}")
        self.steps.append(lambda env: env[array].put(env[offset], env[scalar]))

    def arithmetic(self):
        name, (a, b) = self.random.choice(list(ELEMENTWISE)), self.pick(2)
        self.define(f"arith.{name} {a}, {b} : {TILE}", ELEMENTWISE[name], a, b)

    def select(self):
        a, b, c = self.pick(3)
        less = self.define(f"arith.cmpf olt, {a}, {b} : {TILE}", np.less, a, b, into=[])
        types = f"{TILE.replace('f32', 'i1')}, {TILE}"
        self.define(f"arith.select {less}, {c}, {a} : {types}", np.where, less, c, a)

    def transpose(self):
        (a,) = self.pick(1)
        self.define(f"tile.transpose {a} [1, 0] : {TILE} -> {TILE}", np.transpose, a)

    def row_maximum(self):
        (a,), column = self.pick(1), f"tensor<{SIDE}x1xf32>"
        text = f"""tile.reduce {a} axis = 1 : {TILE} -> {column} {{
            ^bb0(%a: f32, %b: f32):
              %m = arith.maximumf %a, %b : f32
              tile.yield %m : f32
            }}"""
        most = self.define(text, lambda t: t.max(1, keepdims=True), a, into=[])
        self.define(
            f"tile.broadcast {most} : {column} -> {TILE}", lambda c: c.repeat(SIDE, 1), most
        )

    def dot(self):
        a, b, c = self.pick(3)
        self.define(f"tile.dot {a}, {b}, {c} : {TILE}, {TILE} -> {TILE}", exact_dot, a, b, c)

    def nested(self, count, tiles=(), indices=()):
        """A block of random statements, and the tiles that it yields."""
        scope = [*self.tiles, *tiles], [*self.indices, *indices]
        block = Block(self.random, *scope, self.depth + 1, self.dots)
        block.fill(self.random.randint(0, 5))
        return block, block.pick(count)

    def for_loop(self):
        def text(index, count, carried, initial, results, body, yielded):
            arguments = ", ".join(f"{c} = {i}" for c, i in zip(carried, initial, strict=True))
            return f"""{", ".join(results)} = scf.for {index} = %none to {count} step %one
                iter_args({arguments}) -> ({types(carried)}) {{
                {body}
                scf.yield {", ".join(yielded)} : {types(carried)}
                }}"""

        self.loop(text)

    def while_loop(self):
        def text(index, count, carried, initial, results, body, yielded):
            k, go, following, last, *tested = itertools.islice(_names, 4 + len(carried))
            arguments = ", ".join(f"{t} = {i}" for t, i in zip(tested, initial, strict=True))
            state = f"index, {types(carried)}"
            return f"""{last}, {", ".join(results)} = scf.while ({k} = %none, {arguments})
                : ({state}) -> ({state}) {{
                {go} = arith.cmpi slt, {k}, {count} : index
                scf.condition({go}) {k}, {", ".join(tested)} : {state}
                }} do {{
                ^bb0({index}: index, {", ".join(f"{c}: {TILE}" for c in carried)}):
                {body}
                {following} = arith.addi {index}, %one : index
                scf.yield {following}, {", ".join(yielded)} : {state}
                }}"""

        self.loop(text)

    def loop(self, text):
        initial, count = self.pick(self.random.randint(1, 3)), self.random.choice(self.indices)
        carried, results = ([next(_names) for _ in initial] for _ in range(2))
        index = next(_names)
        body, yielded = self.nested(len(initial), carried, [index])
        self.lines.append(text(index, count, carried, initial, results, body, yielded))

        def step(env):
            values = [env[name] for name in initial]
            for trip in range(env[count]):
                env.update(zip((index, *carried), (trip, *values), strict=True))
                body.run(env)
                values = [env[name] for name in yielded]
            env.update(zip(results, values, strict=True))

        self.steps.append(step)
        self.tiles += results

    def branch(self):
        a, b = (self.random.choice(self.indices) for _ in range(2))
        condition = self.define(f"arith.cmpi slt, {a}, {b} : index", np.less, a, b, into=[])
        results = [next(_names) for _ in range(self.random.randint(1, 2))]
        arms = [self.nested(len(results)) for _ in range(2)]
        texts = (f"{{\n{arm}\nscf.yield {', '.join(ys)} : {types(ys)}\n}}" for arm, ys in arms)
        head = f"{', '.join(results)} = scf.if {condition} -> ({types(results)})"
        self.lines.append(f"{head} {' else '.join(texts)}")

        def step(env):
            arm, yielded = arms[0 if env[condition] else 1]
            arm.run(env)
            env.update(zip(results, [env[name] for name in yielded], strict=True))

        self.steps.append(step)
        self.tiles += results

    def __str__(self):
        return "\n".join(self.lines)


def types(tiles):
    return ", ".join([TILE] * len(tiles))


def window(array, offset, rows, columns):
    return array[offset : offset + SIDE**2].reshape(SIDE, SIDE)[:rows, :columns]


def padded(part):
    return np.pad(part, [(0, SIDE - size) for size in part.shape])


def exact_dot(a, b, c):
    assume((abs(a) @ abs(b) + abs(c)).max() < EXACT)
    return a @ b + c


def random_kernel(random, dots):
    """Its text, and the block that does the same. It ends by storing a vector op's result."""
    block = Block(random, dots=dots)
    block.load()
    block.load()
    block.fill(random.randint(3, 12))
    for tile in block.tiles[-3:-1]:
        block.define(
            f"arith.addf {block.tiles[-1]}, {tile} : {TILE}", np.add, block.tiles[-1], tile
        )
    total = block.define(f"math.absf {block.tiles[-1]} : {TILE}", np.abs, block.tiles[-1])
    block.lines.append(f"tile.store {total}, %out[%mine] strides [%side, %one] : {TILE}, {BASE}")
    block.steps.append(
        lambda env: np.copyto(window(env["%out"], env["%mine"], SIDE, SIDE), env[total])
    )

    arguments = [f"{name}: {BASE}" for name in (*ARRAYS, "%out")] + [f"{n}_: i32" for n in COUNTS]
    numbers = {"none": 0, "one": 1, "side": SIDE, "size": SIDE**2, "slots": SLOTS}
    prologue = [f"%{name} = arith.constant {n} : index" for name, n in numbers.items()]
    prologue += [f"{name} = arith.index_cast {name}_ : i32 to index" for name in COUNTS]
    text = f"""func.func @random({", ".join(arguments)}) attributes {{tile.kernel}} {{
        {" ".join(prologue)}
        %zero = arith.constant 0.0 : f32
        %id = tile.program_id 0
        %program = arith.index_cast %id : i32 to index
        %share = arith.muli %slots, %size : index
        %mine = arith.muli %program, %share : index
        {block}
        return
        }}"""
    return text, block


def make_arrays(grid, overlap):
    shape = 4, grid * SLOTS * SIDE**2
    x, y, z, out = np.random.default_rng(0).integers(-1, 2, shape).astype(np.float32)
    return (
        [x.copy(), *[y.copy()] * 2, out.copy()] if overlap else [a.copy() for a in (x, y, z, out)]
    )


def without_last_flag(hivm):
    """Drops the flag by which the last store waits for its tile."""
    end = hivm.rindex("hivm.hir.store")
    for half in ("wait_flag", "set_flag"):
        *_, last = re.finditer(rf"hivm\.hir\.{half}\[<PIPE_V>, <PIPE_MTE3>.*", hivm[:end])
        hivm, end = hivm[: last.start()] + hivm[last.end() :], last.start()
    return hivm


@pytest.mark.parametrize("dots", [False, True])
@settings(
    max_examples=int(os.environ.get("RANDOM_PROGRAMS", "10")),
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
# 150 programs give each core several, which brings both copies of a double buffer back into use.
@given(st.randoms(use_true_random=True), st.sampled_from([1, 150]), st.booleans(), st.booleans())
def test_random_programs(dots, random, grid, multibuffer, overlap):
    text, block = random_kernel(random, dots)
    note(text)
    expected, arrays = make_arrays(grid, overlap), make_arrays(grid, overlap)
    counts = range(len(COUNTS))
    for program_id in range(grid):
        env = dict(zip((*ARRAYS, "%out", *COUNTS), (*expected, *counts), strict=True))
        block.run(env | {"%side": SIDE, "%mine": program_id * SLOTS * SIDE**2})

    program = tilenpu.compile(text, cache=False, multibuffer=multibuffer)
    with tilenpu.device(check=True):
        program.launch(grid, *arrays, *counts)
        np.testing.assert_array_equal(arrays, expected)

        broken = tilenpu.load(without_last_flag(program.ir("hivm")))
        with pytest.raises(tilenpu.DeviceError) as caught:
            broken.launch(grid, *make_arrays(grid, overlap=False), *counts)
    assert caught.value.kind == "race"
