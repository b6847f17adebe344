"""Random kernels with small tiles and large grids give NumPy's values, with a silent checker.

They have what the optional passes rewrite: divided ids and indices, i64, ragged ends, early
returns, branches on loaded values, and loops with invariants. Values are small integers, so that
sums are exact in any order. TILENPU_TEST_GRIDS sets how many kernels are tried.
"""

import os
import random
import runpy

import numpy as np
import pytest

INPUT = 1 << 17


class Kernel:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.width = self.pick([1, 8, 16, 32, 64, 256])
        self.grid = self.pick([(131,), (257,), (64,), (40, 5), (6, 37), (3, 33, 2)])
        self.programs = int(np.prod(self.grid))
        self.region = 2 * (self.programs + 64) * (self.width + 8) + 4096
        self.stores = self.names = 0
        self.lines = [f"c = tl.arange(0, {self.width})", f"p = {self.program_number()}"]
        if self.random.random() < 0.4:
            self.lines.append("p = tl.cast(p, tl.int64)")
        self.lines.append(f"i = p * {self.width} + c")
        if self.random.random() < 0.3:
            self.lines += [f"if {self.condition(['1.0'])}:", "    return"]
        self.lines += self.block([], ["1.0"], depth=0)

    def program_number(self):
        x, y, z = (f"tl.program_id({axis})" for axis in range(3))
        if len(self.grid) == 1:
            return x
        sizes = [*self.grid, 1]
        orders = [f"({z} * {sizes[1]} + {y}) * tl.num_programs(0) + {x}"]
        return self.pick([*orders, f"({z} * {sizes[0]} + {x}) * tl.num_programs(1) + {y}"])

    def divisor(self):
        return self.pick(["n", "n", "m", "3", "16", "48", "100", "1024"])

    def row(self):
        d = self.divisor()
        rows = ["p", "p", "0", f"p // {d}", f"p % {d}", "tl.load(order + p)", "300 - p"]
        return self.pick([*rows, f"tl.load(order + p // {d})", "tl.minimum(p, m)"])

    def source_offsets(self):
        d, e = self.divisor(), self.divisor()
        flat = [f"i % {d}", f"i // {d}", f"i // {d} % {e}", f"i // {d} % 50 * 1040 + i % {d}"]
        flat += [f"i // {d} // {e} * 3 + i % {d}", f"i % {d} // {e} + i", f"(i + m) % {d}"]
        rows = [f"({self.row()}) * {self.pick([self.width, 'm', 264])} + c" for _ in range(6)]
        return self.pick(["i", "i", f"({self.row()}) + 2 * c", *flat, *rows])

    def mask(self):
        return self.pick(["", "", ", i < total", ", i < total", ", c < m", ", p < n", ", i >= n"])

    def condition(self, scalars):
        tests = ["p < n", "p >= m", "p == m", "p * 3 != n", f"p % {self.divisor()} > 1", "n > m"]
        return self.pick([*tests, "tl.load(order + p) < 99", f"{self.pick(scalars)} + p > 70"])

    def load(self):
        mask = self.mask()
        return f"tl.load(x + ({self.source_offsets()}){mask}{mask and ', 3.0'})"

    def own_place(self):
        """Offsets that no other program, and no other store, has."""
        start, d, width = self.stores * self.region, self.divisor(), self.width
        self.stores += 1
        places = ["i", f"p * {width + 8} + c", f"tl.load(order + p) * {width} + c"]
        return f"out + {start} + ", self.pick([*places, f"i // {d} * 2 * {d} + i % {d}"])

    def name(self, values):
        self.names += 1
        values.append(f"v{self.names}")
        return values[-1]

    def block(self, tiles, scalars, depth):
        tiles, scalars, lines = list(tiles), list(scalars), []
        lines.append(f"{self.name(tiles)} = {self.load()}")
        for _ in range(self.random.randint(1, 3 if depth else 5)):
            lines += self.statement(tiles, scalars, depth)
        if depth < 2:
            base, offsets = self.own_place()
            lines.append(f"tl.store({base}({offsets}), {tiles[-1]} + {scalars[-1]}{self.mask()})")
        return [*lines, f"v0 = {tiles[-1]}"] if depth else lines

    def statement(self, tiles, scalars, depth):
        a, b, s = self.pick(tiles), self.pick(tiles), self.pick(scalars)
        match self.random.randrange(6 if depth else 8):
            case 0 | 1:
                forms = [f"{a} + {self.load()}", f"tl.maximum({a}, {b} - {s})", f"{a} + c"]
                value = self.pick([*forms, f"tl.where(i % 7 > c % 5, {a}, {s})"])
                return [f"{self.name(tiles)} = {value}"]
            case 2 | 3:
                forms = [f"tl.minimum(tl.sum({a}), 99.0)", f"tl.max({a})", f"{s} + p"]
                value = self.pick([*forms, f"tl.load(x + ({self.row()}))"])
                return [f"{self.name(scalars)} = tl.cast({value}, tl.float32)"]
            case 4 | 5:
                return [f"tl.store({self.own_place()[0]}p * {self.pick([1, 2])}, {s})"]
            case 6:
                head, sides = f"if {self.condition(scalars)}:", self.pick([1, 2])
                lines = [f"v0 = {a}"]
                for line in [head, "else:"][:sides]:
                    lines += [line, *(f"    {each}" for each in self.block(tiles, scalars, 1))]
            case _:
                body = self.block([*tiles, "v0"], scalars, 2)
                lines = [f"v0 = {a}", f"for k in range({self.pick(['3', 'm % 4'])}):"]
                lines += [f"    {each}" for each in (*body, "v0 += tl.load(x + i + k)")]
        return [*lines, f"{self.name(tiles)} = v0"]

    def source(self):
        head = "import triton\nimport triton.language as tl\n\n\n@triton.jit\n"
        body = "".join(f"    {line}\n" for line in self.lines)
        return f"{head}def kernel(x, order, out, n, m, total):\n{body}"

    def arguments(self):
        generator = np.random.default_rng(self.random.randrange(1 << 32))
        x = generator.integers(0, 50, INPUT).astype(np.float32)
        order = generator.permutation(self.programs).astype(self.pick([np.int32, np.int64]))
        out = np.full(self.stores * self.region, -7, np.float32)
        total = self.programs * self.width - self.pick([0, 3, 20 * self.width + 1])
        return x, order, out, self.pick([7, 32, 72, 96, 203]), self.pick([5, 24, 64]), total


@pytest.mark.parametrize("seed", range(int(os.environ.get("TILENPU_TEST_GRIDS", "12"))))
def test_random_kernel(agrees, tmp_path, seed):
    kernel, path = Kernel(seed), tmp_path / "generated.py"
    path.write_text(kernel.source())
    print(kernel.source(), kernel.grid)
    print(agrees(runpy.run_path(str(path))["kernel"], kernel.grid, *kernel.arguments()))
