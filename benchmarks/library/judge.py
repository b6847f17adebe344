"""Runs one op under both libraries, and says how the vendor's differs."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import ml_dtypes
import numpy as np

import tilenpu
import tilenpu_dialects
from tilenpu._ir import walk
from tilenpu._support.errors import UnsupportedError
from tilenpu_dialects import hivm, syntax

DTYPES: dict[str, Any] = {
    **{f"i{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    "f16": np.dtype("float16"),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "f32": np.dtype("float32"),
}
BLOCK = 32
SLOT = 24 * 1024  # Each operand has so many bytes of UB, and starts MARGIN into them.
MARGIN = 1024
VERDICTS = {
    "same": "the same values, and neither library touches blocks other than its operands'",
    "reported": "the vendor's library differs, and the checker reports the built-in op",
    "strict": "the libraries agree, but the checker reports the built-in op",
    "reads more": "the same, but the vendor's library reads past an operand, and drops that",
    "races": "the same, but two of the library's own instructions are not ordered",
    "absent": "the vendor has no such function",
    "differs": "the vendor's library differs, and the checker is silent",
}
_WITHIN = "within the library: "
BARRIER = "hivm.hir.pipe_barrier[<PIPE_ALL>]"


@dataclass(frozen=True)
class Tile:
    type: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0
    space: str = "ub"
    values: tuple[float, float] = (-100, 100)
    room: int = 0
    """The bytes of its buffer, if those are more than it spans."""

    @property
    def bits(self) -> int:
        return 1 if self.type == "i1" else 8 * DTYPES[self.type].itemsize

    def positions(self) -> np.ndarray:
        """Of each element, from the start of the buffer."""
        return self.offset + np.tensordot(self.strides, np.indices(self.shape), 1)

    def buffer_bytes(self) -> int:
        rows = [n * stride for n, stride in zip(self.shape, self.strides, strict=True) if n > 1]
        elements = max(int(self.positions().max()) + 1, *rows, 1)
        return max(-(-elements * self.bits // (8 * BLOCK)) * BLOCK, self.room)

    def spelled(self) -> str:
        sizes = "".join(f"{size}x" for size in self.shape)
        # As a compiler would, it leaves open in GM what only a launch knows.
        strides = [s if self.space == "ub" or s == 1 else "?" for s in self.strides]
        layout = f"strided<[{', '.join(map(str, strides))}], offset: {self.offset}>, "
        if self.offset == 0 and self.strides == dense_strides(self.shape):
            layout = ""
        return f"memref<{sizes}{self.type}, {layout}#hivm.address_space<{self.space}>>"


@dataclass(frozen=True)
class Scalar:
    type: str
    value: int

    def spelled(self) -> str:
        return self.type

    def constant(self, name: str) -> str:
        return f"{name} = arith.constant {self.value}{'.0' * ('f' in self.type)} : {self.type}"


@dataclass(frozen=True)
class Form:
    """`text` is the op, with `{ins}`, `{outs}` and `{temp}`. Its operands are %v0 and so on."""

    text: str
    inputs: tuple[Tile | Scalar, ...]
    outputs: tuple[Tile, ...]
    tolerance: float = field(default=0, repr=False)

    @property
    def operands(self) -> tuple[Tile | Scalar, ...]:
        return (*self.inputs, *self.outputs)

    def line(self, scratch: str = "") -> str:
        def clause(keyword: str, first: int, operands: tuple[Tile | Scalar, ...]) -> str:
            names = ", ".join(f"%v{first + i}" for i in range(len(operands)))
            return f"{keyword}({names} : {', '.join(operand.spelled() for operand in operands)})"

        return "hivm.hir." + self.text.format(
            *(operand.spelled() for operand in self.operands),
            ins=clause("ins", 0, self.inputs),
            outs=clause("outs", len(self.inputs), self.outputs),
            temp=f"temp_buffer(%temp : {scratch})" if scratch else "",
        )


def dense_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(int(np.prod(shape[axis + 1 :])) for axis in range(len(shape)))


def verdict(form: Form) -> tuple[str, str]:
    """One of VERDICTS, and the details."""
    try:
        trial = Trial(form)
        difference = trial.vendors_difference()
    except UnsupportedError as error:
        return "absent", error.message
    if report := trial.checkers_report():
        return "reported" if difference else "strict", report
    if difference.startswith(_WITHIN):
        return "races", difference
    if difference.startswith("read after write"):
        return "reads more", difference
    return "differs" if difference else "same", difference


class Trial:
    """All of UB is loaded from an image, and stored to it after the op. What lies around each
    operand is loaded again with no flag, so the checker reports an op that touches it."""

    def __init__(self, form: Form) -> None:
        self._form = form
        self._scratch_bytes = 0
        scratch = ""
        with tilenpu_dialects.context():
            module = syntax.parse(self._source("", False), "trial")
            op = [op for op in walk(module.operation) if isinstance(op, hivm.StructuredOp)][1]
            if "{temp}" in form.text and (type := op.scratch_type()) is not None:
                self._scratch_bytes = -(-type.shape[0] * type.element_type.width // 256) * BLOCK
                scratch = f"memref<{type.shape[0]}x{type.element_type}, #hivm.address_space<ub>>"
        self.program = tilenpu.load(self._source(scratch, True))
        generator = np.random.default_rng(0)
        slots = [_random(operand, generator) for operand in form.operands]
        self._image = np.concatenate([*slots, np.zeros(2 * SLOT, np.uint8)])

    def vendors_difference(self) -> str:
        """How the vendor's library differs from the built-in op, if it does."""
        return self.difference_of(self.program, "vendor")

    def difference_of(self, program: tilenpu.Program, library: str = "builtin") -> str:
        """How another form of `self.program` differs from it, if it does."""
        expected = self._run(self.program, "builtin", check=False)
        try:
            difference = self._difference(expected, self._run(program, library, check=False))
            if not difference:
                self._run(program, library, check=True)
        except tilenpu.DeviceError as error:
            is_own = error.kind == "race" and "hivm.hir.load" not in error.notes[0].message
            return _WITHIN * is_own + error.message
        return difference

    def checkers_report(self) -> str:
        try:
            self._run(self.program, "builtin", check=True)
        except tilenpu.DeviceError as error:
            return error.message
        return ""

    def _run(self, program: tilenpu.Program, library: str, check: bool) -> np.ndarray:
        """UB after the op, but with the operands in GM in their slots."""
        near, far = self._image.copy(), self._image.copy()
        in_gm = [(i, tile) for i, tile in self._tiles() if tile.space == "gm"]
        arrays = [far[i * SLOT + MARGIN :].view(DTYPES[tile.type]) for i, tile in in_gm]
        result = np.zeros(len(near) - 2 * SLOT, np.uint8)
        with tilenpu.device("Ascend910B1", check=check, library=library):
            program.launch(1, near.view(np.int8), result.view(np.int8), *arrays)
        for i, _ in in_gm:
            result[i * SLOT : (i + 1) * SLOT] = far[i * SLOT : (i + 1) * SLOT]
        return result

    def _difference(self, expected: np.ndarray, actual: np.ndarray) -> str:
        form = self._form
        unused = np.ones(len(actual), bool)
        for i, tile in self._tiles():
            want, got = (
                _elements(image[i * SLOT + MARGIN :], tile) for image in (expected, actual)
            )
            close = got == want
            if "f" in tile.type:
                close = np.isclose(got, want, form.tolerance, form.tolerance, equal_nan=True)
            if wrong := np.count_nonzero(~close):
                return f"{wrong} of the {want.size} values of operand {i}"
            # The rest of each of its blocks in UB is padding.
            unit = 8 * BLOCK if tile.space == "ub" else tile.bits
            units = (8 * (i * SLOT + MARGIN) + tile.positions() * tile.bits) // unit
            unused.reshape(-1, unit // 8)[units.ravel()] = False
        changed = (expected != actual) & unused
        if changed.any():
            slot, at = divmod(int(changed.argmax()), SLOT)
            return f"writes byte {at - MARGIN} of operand {slot}, and {changed.sum()} bytes in all"
        return ""

    def _tiles(self) -> list[tuple[int, Tile]]:
        return [(i, tile) for i, tile in enumerate(self._form.operands) if isinstance(tile, Tile)]

    def _source(self, scratch: str, guarded: bool) -> str:
        operands = self._form.operands
        size = (len(operands) + 2) * SLOT
        near, far = (f"memref<{size}xi8, #hivm.address_space<{at}>>" for at in ("ub", "gm"))
        kept, result = (type.replace(str(size), str(size - 2 * SLOT)) for type in (near, far))
        parameters = [f"%image: {far}", f"%result: {result}"]
        lines = [
            buffer_at("%all", 0, near),
            f"hivm.hir.load ins(%image : {far}) outs(%all : {near})",
        ]
        lines += [BARRIER, buffer_at("%temp", len(operands) * SLOT + MARGIN, scratch or near)]
        for i, operand in enumerate(operands):
            if isinstance(operand, Scalar):
                lines.append(operand.constant(f"%v{i}"))
                continue
            count = operand.buffer_bytes() * 8 // operand.bits if operand.space == "ub" else "?"
            whole = f"memref<{count}x{operand.type}, #hivm.address_space<{operand.space}>>"
            if operand.space == "gm":
                parameters.append(f"%b{i}: {whole}")
            else:
                lines.append(buffer_at(f"%b{i}", i * SLOT + MARGIN, whole))
            lines += view_of(i, operand, whole)
            if guarded and operand.space == "ub":
                lines += _guard(f"%before{i}", i * SLOT, far)
                lines += _guard(f"%after{i}", i * SLOT + MARGIN + operand.buffer_bytes(), far)
        if scratch and self._scratch_bytes <= SLOT:
            lines += _guard("%after", len(operands) * SLOT + MARGIN + self._scratch_bytes, far)
        lines += [self._form.line(scratch), BARRIER]
        lines.append(buffer_at("%kept", 0, kept))
        lines.append(f"hivm.hir.store ins(%kept : {kept}) outs(%result : {result})")
        attributes = "hacc.entry, hivm.func_core_type = #hivm.func_core_type<AIV>"
        head = f"func.func @trial({', '.join(parameters)}) attributes {{{attributes}}} {{"
        return "\n".join([head, *lines, "return }"])


def buffer_at(name: str, address: int, type: str) -> str:
    at = f"{name}_at = arith.constant {address} : i64"
    return f"{at} {name} = hivm.hir.pointer_cast({name}_at) : {type}"


def view_of(i: int, tile: Tile, whole: str) -> list[str]:
    is_open = "?" in tile.spelled()
    lines = [f"%s{i}_{n} = arith.constant {s} : index" for n, s in enumerate(tile.strides)]
    strides = [f"%s{i}_{n}" if is_open and s != 1 else str(s) for n, s in enumerate(tile.strides)]
    layout = f"offset: [{tile.offset}], sizes: {list(tile.shape)}, strides: [{', '.join(strides)}]"
    return [
        *lines,
        f"%v{i} = memref.reinterpret_cast %b{i} to {layout} : {whole} to {tile.spelled()}",
    ]


def _guard(name: str, address: int, image: str) -> list[str]:
    near = f"memref<{MARGIN}xi8, #hivm.address_space<ub>>"
    far = f"memref<{MARGIN}xi8, strided<[1], offset: {address}>, #hivm.address_space<gm>>"
    return [
        buffer_at(name, address, near),
        f"{name}_from = memref.subview %image[{address}] [{MARGIN}] [1] : {image} to {far}",
        f"hivm.hir.load ins({name}_from : {far}) outs({name} : {near})",
    ]


def _random(operand: Tile | Scalar, generator: np.random.Generator) -> np.ndarray:
    if isinstance(operand, Scalar) or operand.type == "i1":
        return generator.integers(0, 256, SLOT, np.uint8)
    values = generator.uniform(*operand.values, SLOT * 8 // operand.bits)
    return (
        (values if "f" in operand.type else np.floor(values))
        .astype(DTYPES[operand.type])
        .view(np.uint8)
    )


def _elements(memory: np.ndarray, tile: Tile) -> np.ndarray:
    if tile.type == "i1":
        return np.unpackbits(memory, bitorder="little")[tile.positions()]
    elements = memory.view(DTYPES[tile.type])[tile.positions()]
    return elements.astype(np.float64) if "f" in tile.type else elements
