"""Passes that go wrong, each in its own way."""

import faulthandler
import time
from dataclasses import dataclass

from tilenpu.dialects import arith, hivm, ir, scf
from tilenpu.passes import (
    Pass,
    before,
    constant,
    erase,
    functions,
    option,
    replace,
    rewrite,
    run_passes,
    walk,
)


@dataclass(frozen=True)
class Scale(Pass, name="wrong-scale"):
    """Multiplies each sum by a factor."""

    factor: float = option(2.0, "the factor")

    def run(self, module):
        for add in walk(module, "arith.addf"):
            with ir.InsertionPoint.after(add), add.location:
                product = arith.MulFOp(add.result, constant(self.factor, add.result.type))
            add.result.replace_all_uses_except(product.result, product.operation)


class Subtract(Pass, name="wrong-vsub"):
    def run(self, module):
        rewrite(module, self.subtract)

    def subtract(self, op):
        if isinstance(op, hivm.VAddOp):
            return hivm.VSubOp(src=op.src, dst=op.dst).results
        return None


@dataclass(frozen=True)
class Drop(Pass, name="wrong-drop"):
    ops: tuple[str, ...]

    def run(self, module):
        for name in self.ops:
            for op in walk(module, f"hivm.hir.{name}"):
                erase(op)


class Spin(Pass, name="wrong-spin"):
    """Makes the kernel start with a loop that would take centuries."""

    def run(self, module):
        with before(functions(module)[-1].body.blocks[0].operations[0]):
            loop = scf.ForOp(*(constant(bound, "index") for bound in (0, 1 << 62, 1)))
            with ir.InsertionPoint(loop.body):
                hivm.PipeBarrierOp(pipe=hivm.Pipe.ALL)
                scf.YieldOp([])


class Sink(Pass, name="wrong-sink"):
    """Moves buffers into a loop, where only luck keeps their contents for the next iteration."""

    def run(self, module):
        [loop] = walk(module, "scf.for")
        for buffer in walk(module, "memref.alloc"):
            buffer.move_before(loop.body.operations[0])


class Sleep(Pass, name="wrong-sleep"):
    def run(self, module):
        time.sleep(3600)


class Segfault(Pass, name="wrong-segfault"):
    def run(self, module):
        faulthandler._sigsegv()


class Raise(Pass, name="wrong-raise"):
    def run(self, module):
        return {}["oops"]


class Stray(Pass, name="wrong-stray"):
    def run(self, module):
        for add in walk(module, "arith.addf"):
            replace(add, constant(1, add.result.type))


class Delegate(Pass, name="wrong-delegate"):
    def run(self, module):
        run_passes(module, "no-such-pass")


class Corrupt(Pass, name="wrong-corrupt"):
    def run(self, module):
        erase(walk(module, "func.return")[0])
