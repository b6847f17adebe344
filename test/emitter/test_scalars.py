"""Random scalar code gives the same bits as Ascend C, whatever the emitter infers of its ranges."""

from random import Random

import numpy as np
import pytest

import tilenpu

WIDTHS = (8, 16, 32, 64)
FLOATS = ("f16", "bf16", "f32")
BINARY = "addi subi muli andi ori xori minsi maxsi minui maxui divsi remsi divui remui"
KINDS = "binary " * 6 + "rounded shift select resize count wide truth float"
ROUNDED = "floordivsi ceildivsi ceildivui"
INPUTS, RESULTS = 8, 200
UB, GM = (f"memref<{RESULTS}xi64, #hivm.address_space<{space}>>" for space in ("ub", "gm"))


class Writer:
    def __init__(self, seed):
        self.random = Random(seed)
        self.lines = []
        self.values = {"i64": [f"%x{k}" for k in range(INPUTS)]}

    def add(self, text, type):
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {text}")
        self.values.setdefault(type, []).append(name)
        return name

    def constant(self, number, type):
        return self.add(f"arith.constant {number} : {type}", type)

    def pick(self, bits):
        """Often the last value, so that it has one use and is inlined."""
        type, choose = f"i{bits}", self.random.choice
        kind = self.random.random()
        if kind < 0.15:
            most = 2 ** (bits - 1)
            return self.constant(choose([1, 2, 3, 7, -1, -5, most - 1, -most]), type)
        if kind < 0.4 or type not in self.values:
            fresh = f"%x{self.random.randrange(INPUTS)}"
            return fresh if bits == 64 else self.add(f"arith.trunci {fresh} : i64 to {type}", type)
        return self.values[type][-1] if kind < 0.8 else choose(self.values[type])

    def float(self, type):
        sign = self.random.choice("su")
        bits = self.random.choice(WIDTHS[:2] if type == "bf16" else WIDTHS)
        return self.add(f"arith.{sign}itofp {self.pick(bits)} : i{bits} to {type}", type)

    def condition(self, bits):
        choose = self.random.choice
        if self.random.random() < 0.3:
            type = choose(FLOATS)
            left = self.add(f"arith.divf {self.float(type)}, {self.float(type)} : {type}", type)
            how = choose([*(a + b for a in "ou" for b in ("eq", "ne", "lt", "ge")), "ord", "uno"])
            return self.add(f"arith.cmpf {how}, {left}, {self.float(type)} : {type}", "i1")
        how = choose(["eq", "ne", "slt", "sge", "ult", "ule", "ugt"])
        return self.add(f"arith.cmpi {how}, {self.pick(bits)}, {self.pick(bits)} : i{bits}", "i1")

    def step(self, bits):
        type, choose = f"i{bits}", self.random.choice
        left, right = self.pick(bits), self.pick(bits)
        kind = choose(KINDS.split())
        if kind in ("binary", "rounded"):
            name = choose((BINARY if kind == "binary" else ROUNDED).split())
            return self.add(f"arith.{name} {left}, {right} : {type}", type)
        if kind == "shift":
            amount = self.add(f"arith.andi {right}, {self.constant(bits - 1, type)} : {type}", type)
            name = choose(["shli", "shrsi", "shrui"])
            return self.add(f"arith.{name} {left}, {amount} : {type}", type)
        if kind == "select":
            return self.add(f"arith.select {self.condition(bits)}, {left}, {right} : {type}", type)
        if kind == "count":
            name = choose(["absi", "ctlz", "cttz", "ctpop"])
            return self.add(f"math.{name} {left} : {type}", type)
        if kind == "wide":
            name = f"%w{len(self.lines)}"
            self.lines.append(
                f"{name}:2 = arith.mul{choose('su')}i_extended {left}, {right} : {type}"
            )
            return f"{name}#{choose('011')}"
        if kind == "truth":
            name, pair = (
                choose(["andi", "ori", "xori", "addi"]),
                (self.condition(bits) for _ in "ab"),
            )
            both = self.add(f"arith.{name} {', '.join(pair)} : i1", "i1")
            return self.add(f"arith.ext{choose('su')}i {both} : i1 to {type}", type)
        if kind == "float" and bits in (16, 32):
            real = "f32" if bits == 32 else choose(FLOATS[:2])
            name = choose(["maximumf", "minimumf", "maxnumf", "minnumf"])
            value = self.add(f"arith.{name} {self.float(real)}, {self.float(real)} : {real}", real)
            return self.add(f"arith.bitcast {value} : {real} to {type}", type)
        other = choose([width for width in WIDTHS if width != bits])
        name = "trunci" if other > bits else choose(["extsi", "extui"])
        return self.add(f"arith.{name} {self.pick(other)} : i{other} to {type}", type)

    def kernel(self):
        for position in range(RESULTS):
            bits = self.random.choice(WIDTHS)
            for _ in range(3):
                value = self.step(bits)
            if bits < 64:
                value = self.add(f"arith.extsi {value} : i{bits} to i64", "i64")
            at = self.constant(position, "index")
            self.lines.append(f"memref.store {value}, %results[{at}] : {UB}")
        body = "\n".join(self.lines)
        return f"""func.func @k(%out: {GM}, {", ".join(f"%x{k}: i64" for k in range(INPUTS))})
            attributes {{hacc.entry, hivm.func_core_type = #hivm.func_core_type<AIV>}} {{
          %zero = arith.constant 0 : i64
          %results = hivm.hir.pointer_cast(%zero) : {UB}
          {body}
          hivm.hir.pipe_barrier[<PIPE_ALL>]
          hivm.hir.store ins(%results : {UB}) outs(%out : {GM})
          return
        }}"""


@pytest.mark.parametrize("seed", range(2))
def test_random_scalar_code(seed, tmp_path):
    program = tilenpu.load(Writer(seed).kernel())
    (path := tmp_path / "kernel.asc").write_text(program.ir("ascendc"))
    emitted, random = tilenpu.compile(path), Random(seed)
    edges = [
        0,
        1,
        -1,
        2,
        *(n for bits in WIDTHS for n in (2 ** (bits - 1) - 1, -(2 ** (bits - 1)))),
    ]
    for _ in range(100):
        inputs = [
            random.choice([random.choice(edges), random.getrandbits(64) - 2**63])
            for _ in range(INPUTS)
        ]
        wanted, got = np.zeros((2, RESULTS), np.int64)
        program.launch(1, wanted, *inputs)
        emitted.launch(1, got, *inputs)
        np.testing.assert_array_equal(got, wanted, err_msg=str(inputs))
