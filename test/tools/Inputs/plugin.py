"""Passes for the tests of the driver, which must not depend on what any real pass does."""

from dataclasses import dataclass
from enum import Enum

from tilenpu import CompileError
from tilenpu._support.diagnostics import note
from tilenpu.dialects import ir
from tilenpu.passes import Pass, option, remark


class Mood(Enum):
    CALM = 0
    VERY_LOUD = 1


def body_ops(module):
    return [op for function in module.regions[0].blocks[0] for op in function.regions[0].blocks[0]]


@dataclass(frozen=True)
class Tag(Pass, name="test-tag"):
    """Records its options, and how many ops it saw."""

    label: str = option("tag", "the name of the attribute")
    max_size: int = option(1, "a number")
    eager: bool = option(False, "a switch")
    mood: Mood = option(Mood.CALM, "a choice")

    def run(self, module):
        seen = f"{len(body_ops(module))} ops {self.max_size} {self.eager} {self.mood.name}"
        module.attributes[f"test.{self.label}"] = ir.StringAttr.get(seen)


@dataclass(frozen=True)
class Complain(Pass, name="test-complain"):
    """Remarks on each addition, and refuses a division."""

    def run(self, module):
        for op in body_ops(module):
            if op.name == "arith.addi":
                remark(op, "adds 2 numbers")
            if op.name == "arith.divsi":
                raise CompileError.at(op, "divides", note(op.operands[1], "the divisor"))


@dataclass(frozen=True)
class Crash(Pass, name="test-crash"):
    """Has a bug."""

    def run(self, module):
        raise KeyError("oops")


@dataclass(frozen=True)
class Corrupt(Pass, name="test-corrupt"):
    """Leaves invalid IR."""

    def run(self, module):
        body_ops(module)[-1].erase()
