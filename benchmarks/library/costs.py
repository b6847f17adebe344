"""The estimated cycles of single ops, as built in and as the vendor's library issues them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

import tilenpu
import tilenpu_dialects
from tilenpu._ir import walk
from tilenpu._native import Estimate, Pipe
from tilenpu_dialects import hivm, syntax

from .judge import BARRIER, Form, Scalar, Tile, buffer_at, dense_strides, view_of

_TIMES = 8
_SCORES = [(16, 512), (32, 256), (64, 128), (64, 64), (128, 32), (256, 8), (4, 2048), (1, 8192)]
_SPARE = "memref<8192xf32, #hivm.address_space<ub>>"
_BACKLOG = f"""{buffer_at("%spare", 160 << 10, _SPARE)}
    hivm.hir.vdiv ins(%spare, %spare : {_SPARE}, {_SPARE}) outs(%spare : {_SPARE})"""
_SCALAR_CODE = f"%one = arith.constant 1.0 : f32 memref.store %one, %spare[%first] : {_SPARE}"


@dataclass(frozen=True)
class Case:
    name: str
    core: str
    setup: str
    op: str

    def cycles(self, library: str) -> float:
        """Of one execution, from its issue to its result. GM is in L2 by then."""
        fewer, more = (self._run(self.op, n, library).cycles for n in (_TIMES, 2 * _TIMES))
        return (more - fewer) / _TIMES

    def holds_scalar_unit(self, library: str) -> bool:
        """Whether scalar code after it has to wait for the vector work before it."""
        if self.core != "AIV":
            return False
        spans = self._run(f"{_BACKLOG} {self.op} {_SCALAR_CODE}", 1, library).spans
        backlog = next(span for span in spans if span.track.pipe is Pipe.V)
        return any(span.track.pipe is Pipe.S and span.begin >= backlog.end for span in spans)

    def _run(self, body: str, times: int, library: str) -> Estimate:
        program = tilenpu.load(_kernel(self.core, self.setup, f"{body} {BARRIER}", times))
        arrays = [np.zeros(1 << 20, type) for type in (np.float16, np.float32)]
        with tilenpu.device("Ascend910B1", timing=True, library=library):
            return program.launch(1, *arrays)._timed().estimate


def _kernel(core: str, setup: str, body: str, times: int) -> str:
    arrays = ", ".join(f"%{t}: memref<?x{t}, #hivm.address_space<gm>>" for t in ("f16", "f32"))
    return f"""
    func.func @cost({arrays}) attributes {{
        hacc.entry, hivm.func_core_type = #hivm.func_core_type<{core}>}} {{
      %first = arith.constant 0 : index
      %step = arith.constant 1 : index
      {setup}
      %times = arith.constant {times} : index
      scf.for %turn = %first to %times step %step {{ {body} }}
      return
    }}"""


def _tile(type: str, *shape: int) -> Tile:
    return Tile(type, shape, dense_strides(shape))


def _label(operand: Tile | Scalar) -> str:
    return "x".join([*map(str, getattr(operand, "shape", ())), operand.type])


def _vector(name: str, text: str, inputs: list[Tile | Scalar], *outputs: Tile) -> Case:
    """The buffers follow one another, as the compiler would place them."""
    form = Form(text, tuple(inputs), outputs)
    lines, address = [], 0
    for i, operand in enumerate(form.operands):
        if isinstance(operand, Scalar):
            lines.append(operand.constant(f"%v{i}"))
        else:
            count = operand.buffer_bytes() * 8 // operand.bits
            whole = f"memref<{count}x{operand.type}, #hivm.address_space<ub>>"
            lines += [buffer_at(f"%b{i}", address, whole), *view_of(i, operand, whole)]
            address += operand.buffer_bytes()
    with tilenpu_dialects.context():
        module = syntax.parse(_kernel("AIV", "\n".join(lines), form.line(), 1), "cost")
        (op,) = (op for op in walk(module.operation) if isinstance(op, hivm.StructuredOp))
        scratch = ""
        if "{temp}" in text and (type := op.scratch_type()) is not None:
            scratch = f"memref<{type.shape[0]}x{type.element_type}, #hivm.address_space<ub>>"
            lines.append(buffer_at("%temp", address, scratch))
    label = f"{name} {', '.join(map(_label, inputs))} to {_label(outputs[0])}"
    return Case(label, "AIV", "\n".join(lines), form.line(scratch))


def _plain(name: str, inputs: list[Tile | Scalar], *outputs: Tile, rest: str = "") -> Case:
    return _vector(name, f"{name} {{ins}} {{outs}} {{temp}} {rest}", inputs, *outputs)


def _elementwise() -> Iterator[Case]:
    for type, size in (("f32", 64), ("f32", 4096), ("f16", 4096)):
        tile, mask = _tile(type, size), _tile("i1", size)
        yield from (_plain(name, [tile], tile) for name in ("vexp", "vabs", "vsqrt"))
        yield from (_plain(name, [tile, tile], tile) for name in ("vadd", "vdiv"))
        yield from (
            _plain(name, [tile, Scalar(type, 2)], tile) for name in ("vmul", "vsub", "vdiv")
        )
        yield _vector("copy", "copy {ins} {outs}", [tile], tile)
        yield _plain("vbrc", [Scalar(type, 2)], tile)
        for other in (tile, Scalar(type, 2)):
            yield _vector("vcmp", "vcmp {ins} {outs} compare_mode = <lt>", [tile, other], mask)
            yield _plain("vsel", [mask, tile, other], tile)
        yield _plain("vsel", [mask, Scalar(type, 1), Scalar(type, 2)], tile)
    words = _tile("i32", 4096)
    yield from (_plain(name, [words, words], words) for name in ("vand", "vxor"))
    yield _plain("vand", [_tile("i1", 4096)] * 2, _tile("i1", 4096))
    yield _vector("vshl", "vshl {ins} {outs}", [words, Scalar("i32", 3)], words)
    for source, target, mode in (
        *(("f32", "f16", "rint"), ("f16", "f32", "rint"), ("f32", "bf16", "rint")),
        *(("f32", "i32", "trunc"), ("i8", "f16", "rint"), ("i32", "i64", "rint")),
        *(("i32", "i8", "truncwithoverflow"), ("i16", "i8", "truncwithoverflow")),
    ):
        rest = f"round_mode = <{mode}>"
        yield _plain("vcast", [_tile(source, 4096)], _tile(target, 4096), rest=rest)


def _broadcasts() -> Iterator[Case]:
    for type, shapes in (("f32", _SCORES[:-1]), ("f16", [(32, 256), (128, 32)])):
        for rows, columns in shapes:
            tile = _tile(type, rows, columns)
            for axis, thin in enumerate((_tile(type, 1, columns), _tile(type, rows, 1))):
                yield _plain("vsub", [tile, thin], tile, rest=f"broadcast = [{axis}]")
                yield _plain("vbrc", [thin], tile, rest=f"broadcast_dims = [{axis}]")
    for leading in ((), (1,)):
        tile, one, axis = _tile("f32", *leading, 4096), _tile("f32", *leading, 1), len(leading)
        for name in ("vsub", "vmul"):
            yield _plain(name, [tile, one], tile, rest=f"broadcast = [{axis}]")
        yield _plain("vbrc", [one], tile, rest=f"broadcast_dims = [{axis}]")
    yield _plain("vbrc", [Scalar("f32", 0)], Tile("f32", (1000,), (1,), offset=3))


def _reductions() -> Iterator[Case]:
    some = [(32, 256), (128, 32), (1, 8192)]
    for kind, type, shapes in (
        ("max", "f32", [*_SCORES, (16, 320), (16, 200)]),
        ("sum", "f32", [*some, (256, 8)]),
        ("max", "f16", some),
        ("sum", "i32", some),
        ("max_with_index_left", "f32", some),
    ):
        for shape in shapes:
            for axis in (1, 0)[: 1 + (shape[0] > 1)]:
                thin = (shape[0], 1) if axis else (1, shape[1])
                outputs = [_tile(type, *thin), _tile("i32", *thin)][: 1 + ("index" in kind)]
                rest = f"reduce_dims = [{axis}]"
                yield _plain(f"vreduce <{kind}>", [_tile(type, *shape)], *outputs, rest=rest)
    for kind in ("sum", "max", "max_with_index_left"):
        for size in (64, 2560, 8192):
            outputs = [_tile("f32", 1), _tile("i32", 1)][: 1 + ("index" in kind)]
            inputs, rest = [_tile("f32", size)], "reduce_dims = [0]"
            yield _plain(f"vreduce <{kind}>", inputs, *outputs, rest=rest)


def _rearrangements() -> Iterator[Case]:
    for type in ("f32", "f16", "i8"):
        for rows, columns in ((64, 64), (32, 256), (256, 32)):
            inputs, rest = [_tile(type, rows, columns)], "permutation = [1, 0]"
            yield _plain("vtranspose", inputs, _tile(type, columns, rows), rest=rest)
    inputs, rest = [_tile("f32", 16, 8, 64)], "permutation = [1, 0, 2]"
    yield _plain("vtranspose", inputs, _tile("f32", 8, 16, 64), rest=rest)
    half, whole = _tile("f32", 2048), _tile("f32", 4096)
    text = "vinterleave {ins} {outs} interleave_channel_nums = 2 {temp}"
    yield _vector("vinterleave", text, [half, half], whole)
    text = "vdeinterleave {ins} {outs} index_mode = <CHANNEL_0>"
    yield _vector("vdeinterleave", text, [whole], half)
    text = "vgather ins(%v0 : {0}) indices(%v1 : {1}) {outs} {temp}"
    for source, shape in ((whole, (4096,)), (whole, (256,)), (_tile("f16", 16, 256), (16, 64))):
        indices = _tile("i32", *shape)
        case = _vector("vgather", text, [source, indices], _tile(source.type, *shape))
        zeros = f"hivm.hir.vbrc ins(%zero : i32) outs(%v1 : {indices.spelled()}) {BARRIER}"
        yield replace(case, setup=f"{case.setup} {Scalar('i32', 0).constant('%zero')} {zeros}")
    yield _vector("vflip", "vflip {ins} {outs} flip_axis = 0", [whole], whole)
    for tile in (_tile("i32", 64), _tile("i32", 4096)):
        text = "varange offset[%v0] strides[%v1] {outs}"
        yield _vector("varange", text, [Scalar("index", 0), Scalar("index", 1)], tile)
    for tile in (_tile("f32", 64, 64), _tile("f32", 8, 512)):
        text = "vcumsum {ins} {outs} cum_dims = [0] reverse = false"
        yield _vector("vcumsum", text, [tile], tile)
    for tile in (_tile("f32", 64), _tile("f32", 2048)):
        text = "vsort {ins} {outs} descending = true sort_axis = -1 {temp}"
        yield _vector("vsort", text, [tile], tile)


def _fractals(rows: int, columns: int, type: str, space: str) -> str:
    return f"memref<{columns // 16}x{rows // 16}x16x16x{type}, #hivm.address_space<{space}>>"


def _in_gm(rows: int, columns: int, type: str) -> tuple[str, str]:
    """The op that makes %far, and its type."""
    matrix = f"memref<{rows}x{columns}x{type}, strided<[1024, 1]>, #hivm.address_space<gm>>"
    layout = f"offset: [0], sizes: [{rows}, {columns}], strides: [1024, 1]"
    whole = f"memref<?x{type}, #hivm.address_space<gm>>"
    return f"%far = memref.reinterpret_cast %{type} to {layout} : {whole} to {matrix}", matrix


def _cube() -> Iterator[Case]:
    for rows, columns in ((128, 128), (64, 512)):
        (view, far), near = _in_gm(rows, columns, "f16"), _fractals(rows, columns, "f16", "cbuf")
        op = f"hivm.hir.nd2nz {{dst_continuous}} ins(%far : {far}) outs(%near : {near})"
        yield Case(f"nd2nz {rows}x{columns}xf16", "AIC", view + buffer_at("%near", 0, near), op)
        (view, far), near = _in_gm(rows, columns, "f32"), _fractals(rows, columns, "f32", "cc")
        op = f"hivm.hir.fixpipe {{enable_nz2nd}} ins(%near : {near}) outs(%far : {far})"
        yield Case(f"fixpipe {rows}x{columns}xf32", "AIC", view + buffer_at("%near", 0, near), op)
    sizes = [(128, 64, 128), (128, 128, 128), (128, 512, 128), (128, 256, 256), (64, 128, 512)]
    for m, k, n in (*sizes, (16, 512, 128), (64, 64, 64)):
        for flag in ("", "{b_transpose}"):
            a, c = _fractals(m, k, "f16", "cbuf"), _fractals(m, n, "f32", "cc")
            b = _fractals(*((n, k) if flag else (k, n)), "f16", "cbuf")
            setup = [buffer_at("%a", 0, a), buffer_at("%b", 2 * m * k, b), buffer_at("%c", 0, c)]
            setup += [
                f"%{x} = arith.constant {y} : index" for x, y in zip("mkn", (m, k, n), strict=True)
            ]
            op = f"""%true = arith.constant true
                hivm.hir.mmadL1 {flag} ins(%a, %b, %true, %m, %k, %n
                : {a}, {b}, i1, index, index, index) outs(%c : {c})"""
            name = f"mmadL1 {m}x{k}x{n}xf16{', transposed' * bool(flag)}"
            yield Case(name, "AIC", "\n".join(setup), op)


def cases() -> Iterator[Case]:
    for family in (_elementwise, _broadcasts, _reductions, _rearrangements, _cube):
        yield from family()
