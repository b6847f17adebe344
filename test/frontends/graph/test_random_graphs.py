"""Seeded graphs of ops with several results, against NumPy, however they happen to be fused."""

import math
import random

import numpy as np
import pytest

import tilenpu

SIZES = [1, 2, 3, 6, 16, 35, 130]


def type_of(array):
    return f"tensor<{''.join(f'{size}x' for size in array.shape)}f32>"


class Graph:
    """Each op method takes the name of a value, and adds the MLIR and the array of a new one."""

    def __init__(self, seed):
        self.rng, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.arrays, self.inputs, self.lines = {}, [], []

    def add(self, array, text=None):
        name = f"%v{len(self.arrays)}"
        self.arrays[name] = array = np.asarray(array)
        if text is None:
            self.inputs.append(name)
        else:
            self.lines.append(f"{name} = {text.replace('RESULT', type_of(array))}")
        return name

    def typed(self, *names):
        return f"{', '.join(names)} : {', '.join(type_of(self.arrays[name]) for name in names)}"

    def input(self, shape):
        return self.add(self.numbers.integers(-2, 3, shape).astype(np.float32))

    def structured(self, op, array, operands, suffix):
        zeros = self.add(np.zeros_like(array), "arith.constant dense<0.0> : RESULT")
        return self.add(array, f"{op} ins({self.typed(*operands)}) outs({zeros} : RESULT) {suffix}")

    def combine(self, name, x):
        alike = [other for other, array in self.arrays.items() if array.shape == x.shape]
        other = self.rng.choice(alike)
        op, function = self.rng.choice([("subf", np.subtract), ("maximumf", np.maximum)])
        return self.add(function(x, self.arrays[other]), f"arith.{op} {name}, {other} : RESULT")

    def reduce(self, name, x):
        axes = sorted(self.rng.sample(range(x.ndim), self.rng.randint(1, x.ndim)))
        suffix = f"dimensions = {axes}"
        sums = self.structured("linalg.reduce { arith.addf }", x.sum(tuple(axes)), [name], suffix)
        wide = np.broadcast_to(x.sum(tuple(axes), keepdims=True), x.shape)
        spread = self.structured("linalg.broadcast", wide, [sums], suffix)
        return self.add(x - wide, f"arith.subf {name}, {spread} : RESULT")

    def transpose(self, name, x):
        order = self.rng.sample(range(x.ndim), x.ndim)
        suffix = f"permutation = {order}"
        return self.structured("linalg.transpose", x.transpose(order), [name], suffix)

    def reshape(self, name, x):
        if x.ndim == 3:
            text = f"tensor.collapse_shape {name} [[0, 1], [2]] : {type_of(x)} into RESULT"
            return self.add(x.reshape(-1, x.shape[2]), text)
        parts = math.gcd(x.shape[0], 6)
        shape = [parts, x.shape[0] // parts, x.shape[1]]
        text = f"tensor.expand_shape {name} [[0, 1], [2]] output_shape {shape}"
        return self.add(x.reshape(shape), f"{text} : {type_of(x)} into RESULT")

    def multiply(self, name, x):
        other = self.input([*x.shape[:-2], x.shape[-1], self.rng.choice(SIZES)])
        op = "linalg.matmul" if x.ndim == 2 else "linalg.batch_matmul"
        return self.structured(op, x @ self.arrays[other], [name, other], "-> RESULT")

    def slice(self, name, x):
        starts = [self.rng.randrange(min(size, 3)) for size in x.shape]
        steps = [self.rng.choice([1, 1, 2]) for _ in x.shape]
        part = x[tuple(slice(start, None, step) for start, step in zip(starts, steps, strict=True))]
        text = f"tensor.extract_slice {name}{starts} {list(part.shape)} {steps}"
        return self.add(part, f"{text} : {type_of(x)} to RESULT")

    def pad(self, name, x):
        low, high = ([self.rng.choice([0, 0, 1, 3]) for _ in x.shape] for _ in range(2))
        indices = ", ".join(f"%i{axis}: index" for axis in range(x.ndim))
        body = f"{{ ^bb0({indices}): tensor.yield %one : f32 }}"
        padded = np.pad(x, list(zip(low, high, strict=True)), constant_values=1)
        return self.add(
            padded, f"tensor.pad {name} low{low} high{high} {body} : {type_of(x)} to RESULT"
        )

    def concatenate(self, name, x):
        axis, other = self.rng.randrange(x.ndim), self.combine(name, x)
        text = f"tensor.concat dim({axis}) {name}, {other} : ({type_of(x)}, {type_of(x)}) -> RESULT"
        return self.add(np.concatenate([x, self.arrays[other]], axis), text)


def random_case(seed):
    graph = Graph(seed)
    rng = graph.rng
    ops = [graph.combine, graph.combine, graph.reduce, graph.transpose, graph.reshape]
    ops += [graph.multiply, graph.slice, graph.pad, graph.concatenate]
    made = [graph.input([rng.choice(SIZES), rng.choice(SIZES)])]
    for _ in range(6):
        name = rng.choice(made[-2:])
        made.append(rng.choice(ops)(name, graph.arrays[name]))
    results = [made[-1], *rng.sample(list(graph.arrays), 2)]
    types = graph.typed(*results).partition(" : ")[2]
    source = "\n".join(
        [
            f"func.func @main({', '.join(map(graph.typed, graph.inputs))}) -> ({types}) {{",
            "%one = arith.constant 1.0 : f32",
            *graph.lines,
            f"return {graph.typed(*results)} }}",
        ]
    )
    return source, *([graph.arrays[name] for name in names] for names in (graph.inputs, results))


@pytest.mark.parametrize("seed", range(8))
def test_random_graph(seed):
    source, inputs, expected = random_case(seed)
    program = tilenpu.compile(source, cache=False)
    with tilenpu.device(program.target, check=True):
        outputs = program(*inputs)
    for actual, wanted in zip(outputs, expected, strict=True):
        # Small integers are exact, until sums outgrow an f32.
        np.testing.assert_allclose(actual, wanted, atol=1e-6 * abs(wanted).max(), err_msg=source)
