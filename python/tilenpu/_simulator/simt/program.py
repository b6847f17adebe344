"""Builds the steps of lib/simt/program.h, on as few registers as their lifetimes allow."""

from __future__ import annotations

import enum
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeAlias

Register: TypeAlias = int

NONE = -1

Opcode = enum.IntEnum(
    "Opcode",
    "COMPUTE QUERY MOVE YIELD IF ELSE LOOP STAY REPEAT RETRY END LOAD STORE ATOMIC BEGIN_ATOMIC "
    "END_ATOMIC BARRIER SHUFFLE REDUCE PRINT ASSERT",
    start=0,
)
Query = enum.IntEnum(
    "Query",
    "THREAD PROGRAM_X PROGRAM_Y PROGRAM_Z GRID_X GRID_Y GRID_Z BLOCK REGION_ADDRESS",
    start=0,
)
AtomicKind = enum.IntEnum(
    "AtomicKind",
    "ADD MULTIPLY MAXIMUM MINIMUM MAXIMUM_NUMBER MINIMUM_NUMBER AND OR XOR EXCHANGE "
    "COMPARE_AND_SWAP INCREMENT DECREMENT",
    start=0,
)


@dataclass(slots=True)
class Step:
    opcode: Opcode
    arithmetic: str
    output: Register
    inputs: Sequence[Register]
    option: int
    site: int


class Program:
    """A register has 64 bits if it `is_wide`, and otherwise 32."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.is_wide: list[bool] = []
        self.words: list[Register] = []
        self.known: dict[Register, int] = {}
        """The value of each constant."""
        self._constants: dict[tuple[int, bool], Register] = {}
        self._first: dict[Register, int] = {}
        self._last: dict[Register, int] = {}
        self._loops: list[tuple[int, set[Register]]] = []

    def new(self, is_wide: bool) -> Register:
        self.is_wide.append(is_wide)
        return len(self.is_wide) - 1

    def next_word(self, is_wide: bool = True) -> Register:
        """The register that takes the next word of the call."""
        self.words.append(self.new(is_wide))
        return self.words[-1]

    def constant(self, number: int, is_wide: bool = True) -> Register:
        half = 1 << (63 if is_wide else 31)
        key = (number + half) % (2 * half) - half, is_wide
        if key not in self._constants:
            self._constants[key] = register = self.new(is_wide)
            self.known[register] = key[0]
        return self._constants[key]

    def emit(
        self,
        opcode: Opcode,
        *inputs: Register,
        output: Register = NONE,
        option: int = 0,
        site: int = NONE,
        arithmetic: str = "",
    ) -> Step:
        now = len(self.steps)
        for register in (*inputs, output):
            first = self._first.setdefault(register, now)
            self._last[register] = now
            for start, outlasting in self._loops:
                if first < start:
                    outlasting.add(register)
                    break
        self.steps.append(Step(opcode, arithmetic, output, inputs, option, site))
        return self.steps[-1]

    def compute(
        self, name: str, *inputs: Register, is_wide: bool | None = None, is_free: bool = False
    ) -> Register:
        """Applies an Arithmetic. The result is as wide as the last input, unless told otherwise.

        One that `is_free` is the simulator's own, and no instruction of the chip.
        """
        takes_wide = self.is_wide[inputs[-1]]
        output = self.new(takes_wide if is_wide is None else is_wide)
        arithmetic = f"{name}.{64 if takes_wide else 32}"
        self.emit(
            Opcode.COMPUTE, *inputs, output=output, option=int(is_free), arithmetic=arithmetic
        )
        return output

    def with_number(self, name: str, left: Register, right: int) -> Register:
        return self.compute(name, left, self.constant(right, self.is_wide[left]))

    def copy(self, source: Register) -> Register:
        return self.emit(Opcode.MOVE, source, output=self.new(self.is_wide[source])).output

    def resize(self, source: Register, is_wide: bool) -> Register:
        if self.is_wide[source] == is_wide:
            return source
        if source in self.known:
            return self.constant(self.known[source], is_wide)
        return self.compute("extsi" if is_wide else "trunci", source, is_wide=is_wide)

    def add(self, left: Register, right: Register) -> Register:
        a, b = self.known.get(left), self.known.get(right)
        if a is not None and b is not None:
            return self.constant(a + b, self.is_wide[left])
        return right if a == 0 else left if b == 0 else self.compute("addi", left, right)

    def multiply(self, left: Register, right: Register) -> Register:
        a, b = self.known.get(left), self.known.get(right)
        if a is not None and b is not None:
            return self.constant(a * b, self.is_wide[left])
        return right if a == 1 else left if b == 1 else self.compute("muli", left, right)

    def outlasting(self, like: Register) -> Register:
        """A new register that keeps its lanes from one iteration of the open loop to the next."""
        register = self.new(self.is_wide[like])
        self._first[register] = self._loops[-1][0] - 1
        return register

    def end(self, opening: Step) -> None:
        opening.option = len(self.steps)
        self.emit(Opcode.END)

    @contextmanager
    def loop(self, closing: Opcode = Opcode.REPEAT) -> Iterator[Step]:
        """Gives the step that goes back, for the caller to complete."""
        opening = self.emit(Opcode.LOOP)
        back = Step(closing, "", NONE, (), len(self.steps), NONE)
        self._loops.append((len(self.steps), set()))
        yield back
        self.emit(closing, *back.inputs, option=back.option, site=back.site)
        # What is older than the loop is needed again in its next iteration.
        self._last.update(dict.fromkeys(self._loops.pop()[1], len(self.steps)))
        self.end(opening)

    def allocate(self) -> list[bool]:
        """Renumbers the registers of the steps for the machine, and returns their widths."""
        fixed = [*self.words, *self.known]
        places = {register: place for place, register in enumerate(fixed)} | {NONE: NONE}
        widths = [self.is_wide[register] for register in fixed]
        dying: dict[int, list[Register]] = {}
        born: dict[int, list[Register]] = {}
        for register in self._last.keys() - places.keys():
            born.setdefault(self._first[register], []).append(register)
            dying.setdefault(self._last[register], []).append(register)
        free: dict[bool, list[int]] = {False: [], True: []}
        for now, step in enumerate(self.steps):
            for register in born.get(now, ()):
                is_wide = self.is_wide[register]
                if not free[is_wide]:
                    free[is_wide].append(len(widths))
                    widths.append(is_wide)
                places[register] = free[is_wide].pop()
            if step.opcode in (Opcode.MOVE, Opcode.YIELD):
                step.option = step.inputs[0] in dying.get(now, ())
            step.output, step.inputs = places[step.output], [places[r] for r in step.inputs]
            for register in dying.get(now, ()):
                free[self.is_wide[register]].append(places[register])
        return widths
