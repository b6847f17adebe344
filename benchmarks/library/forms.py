"""Random forms of each op of the vector core: ranks, types, strides, offsets and odd sizes."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from random import Random

from tilenpu_dialects.hivm.conversion import CASTS

from .judge import BLOCK, DTYPES, MARGIN, SLOT, Form, Scalar, Tile, dense_strides

FLOATS = ["f16", "f32"]
ARITHMETIC = ["i16", "i32", "i64", *FLOATS]
MOVABLE = ["i8", "bf16", *ARITHMETIC]
_LENGTHS = [1, 2, 5, 8, 13, 16, 31, 32, 64, 65, 100, 128, 200]
_TOLERANCES = {"f16": 4e-3, "f32": 1e-5}


class Forms:
    """All operands of one form have the same kind of layout, though not always the same one."""

    def __init__(self, seed: str) -> None:
        self._random = Random(seed)
        self._pick = self._random.choice
        self._kind = self._pick(["dense", "dense", "rows", "rows", "rows", "odd", "offset", "step"])

    def shape(self, *ranks: int) -> tuple[int, ...]:
        rank = self._pick(ranks or (1, 2, 2, 3))
        if rank == 1:
            return (self._pick([*_LENGTHS, 256, 777, 1024, 1500]),)
        outer = [
            self._pick([1, 2, 3, 7, 8, 16, 19] if rank == 2 else [1, 2, 3, 8])
            for _ in range(rank - 1)
        ]
        return (*outer, self._pick([n for n in _LENGTHS if n * math.prod(outer) <= 1200]))

    def tile(
        self, type: str, shape: tuple[int, ...], values: tuple[float, float] = (-100, 100)
    ) -> Tile:
        block = 8 * BLOCK if type == "i1" else BLOCK // DTYPES[type].itemsize
        kind = self._kind if self._random.random() < 0.7 or self._kind == "dense" else "rows"
        step = self._pick([2, block]) if kind == "step" and type != "i1" else 1
        row = shape[-1] * step
        if kind == "odd":
            row += self._pick([1, 3])
        elif kind != "dense":
            row = (-(-row // block) + self._pick([0, 0, 1])) * block
        strides = (*(row * stride for stride in dense_strides(shape[:-1])), step)
        offset = self._pick([1, 3, block // 2, block]) if kind == "offset" else 0
        tile = Tile(type, shape, strides, offset, values=values)
        fits = tile.buffer_bytes() <= SLOT - 3 * MARGIN
        return tile if fits else replace(tile, strides=dense_strides(shape))

    def in_gm(self, type: str, shape: tuple[int, ...], is_read: bool) -> Tile:
        step = self._pick([1, 1, 1, 2, -1, *[0] * is_read]) if math.prod(shape) < 500 else 1
        row = (shape[-1] * abs(step) + self._pick([0, 0, 3])) * self._pick([1, 1, 1, -1])
        row *= self._pick([1, 1, 1, 1, not is_read])
        tile = Tile(type, shape, (*(row * s for s in dense_strides(shape[:-1])), step), 0, "gm")
        return replace(tile, offset=self._pick([0, 1]) - int(tile.positions().min()))

    def load(self) -> Form:
        type, shape = self._pick(MOVABLE), self.shape()
        return Form(
            "load {ins} {outs}", (self.in_gm(type, shape, True),), (self.tile(type, shape),)
        )

    def store(self) -> Form:
        type, shape = self._pick(MOVABLE), self.shape()
        atomic = self._pick(["", "", "", "add", "max"]) if type != "i64" else ""
        text = "store {ins} {outs}" + (f" atomic = <{atomic}>" if atomic else "")
        return Form(text, (self.tile(type, shape),), (self.in_gm(type, shape, False),))

    def copy(self) -> Form:
        return self._alike("copy {ins} {outs}", self._pick(MOVABLE))

    def unary(self) -> Form:
        name = self._pick(["vabs", "vrelu", "vexp", "vln", "vsqrt", "vrsqrt", "vrec", "vnot"])
        types = {"vnot": ["i1", "i8", "i16", "i32"], "vrelu": ["i32", *FLOATS]}.get(name, FLOATS)
        temp = "" if name == "vrec" else "{temp}"
        type = self._pick(types)
        form = self._alike(f"{name} {{ins}} {{outs}} {temp}", type, values=(-1, 5))
        return replace(form, tolerance=_TOLERANCES.get(type, 0))

    def binary(self) -> Form:
        name = self._pick(["vadd", "vsub", "vmul", "vmax", "vmin", "vdiv", "vand", "vor", "vxor"])
        is_bitwise = name in ("vand", "vor", "vxor")
        types = ["i1", "i8", "i16", "i32", "i64"] if is_bitwise else ["i16", "i32", *FLOATS]
        type, shape = self._pick(FLOATS if name == "vdiv" else types), self.shape()
        text = f"{name} {{ins}} {{outs}} {{temp}}"
        right: Tile | Scalar = self.tile(type, shape)
        how = self._pick(["tiles", "tiles", "scalar", "broadcast"])
        if how == "scalar" and not is_bitwise:
            right = Scalar(type, 4)
        elif how == "broadcast" and len(shape) > 1 and name != "vxor" and type != "i1":
            axis = self._random.randrange(len(shape))
            right = self.tile(type, _with(shape, axis, 1))
            text += f" broadcast = [{axis}]"
        return Form(text, (self.tile(type, shape), right), (self.tile(type, shape),))

    def shift(self) -> Form:
        form = self._alike(
            self._pick(["vshl", "vshr"]) + " {ins} {outs}", self._pick(["i16", "i32"])
        )
        return replace(form, inputs=(*form.inputs, Scalar(form.outputs[0].type, 3)))

    def power(self) -> Form:
        return self._alike("vpow {ins} {outs} {temp}", "i32", 2, (0, 6), (1,))

    def compare(self) -> Form:
        type, shape = self._pick(["i32", *FLOATS]), self.shape(1, 1, 2)
        mode = self._pick(["eq", "ne", *["lt", "le", "gt", "ge"] * (type != "i32")])
        left, right = (self.tile(type, shape, (0, 4)) for _ in range(2))
        text = f"vcmp {{ins}} {{outs}} compare_mode = <{mode}>"
        return Form(text, (left, self._pick([right, Scalar(type, 2)])), (self.tile("i1", shape),))

    def select(self) -> Form:
        type, shape = self._pick([*ARITHMETIC, "bf16"]), self.shape(1, 1, 2)
        yes, no = (self._pick([self.tile(type, shape)] * 2 + [Scalar(type, n)]) for n in (2, 3))
        inputs = (self.tile("i1", shape), yes, no)
        return Form("vsel {ins} {outs} {temp}", inputs, (self.tile(type, shape),))

    def cast(self) -> Form:
        known = [*DTYPES, "i1"]
        source, target = self._pick([(a, b) for a in known for b in CASTS[a] if b in known])
        mode, shape = (
            self._pick(sorted(mode.value for mode in CASTS[source][target])),
            self.shape(1, 1, 2),
        )
        values = (-100, 100) if source == "i8" else (-300, 300)
        text = f"vcast {{ins}} {{outs}} {{temp}} round_mode = <{mode}>"
        return Form(text, (self.tile(source, shape, values),), (self.tile(target, shape),))

    def broadcast(self) -> Form:
        type, shape = self._pick(MOVABLE), self.shape()
        if self._random.random() < 0.25:
            return Form("vbrc {ins} {outs}", (Scalar(type, 7),), (self.tile(type, shape),))
        axis = self._random.randrange(len(shape))
        text = f"vbrc {{ins}} {{outs}} {{temp}} broadcast_dims = [{axis}]"
        return Form(text, (self.tile(type, _with(shape, axis, 1)),), (self.tile(type, shape),))

    def arange(self) -> Form:
        shape = self.shape()
        steps = ", ".join(["%v1"] * len(shape))
        tile = self.tile(self._pick(["i32", "i64"]), shape)
        text = f"varange offset[%v0] strides[{steps}] {{outs}}"
        return Form(text, (Scalar("index", 5), Scalar("index", self._pick([1, 3]))), (tile,))

    def reduce(self) -> Form:
        kind = self._pick(["sum", "sum", "max", "min", "prod", "xori", "max_with_index_left"])
        types = {"xori": ["i16", "i32"], "max_with_index_left": FLOATS}.get(kind, ARITHMETIC)
        type, shape = self._pick(types), self.shape()
        axis = self._random.randrange(len(shape))
        outputs = [type, "i32"] if "index" in kind else [type]
        return Form(
            f"vreduce <{kind}> {{ins}} {{outs}} {{temp}} reduce_dims = [{axis}]",
            (
                self.tile(
                    type, shape, (0.99, 1.01) if kind == "prod" and type in FLOATS else (1, 9)
                ),
            ),
            tuple(self.tile(output, _with(shape, axis, 1)) for output in outputs),
            _TOLERANCES.get(type, 0) * {"sum": 1, "prod": 10}.get(kind, 0),
        )

    def scan(self) -> Form:
        form = self._alike("", self._pick(ARITHMETIC), values=(0.9, 1.1), ranks=(2, 2, 3, 1))
        axis = self._random.randrange(len(form.outputs[0].shape))
        name = self._pick(["vcumsum", "vcumprod"])
        text = f"{name} {{ins}} {{outs}} cum_dims = [{axis}] reverse = false"
        return replace(form, text=text, tolerance=_TOLERANCES.get(form.outputs[0].type, 0))

    def transpose(self) -> Form:
        type, shape = self._pick(MOVABLE), self.shape(2, 2, 3)
        if self._random.random() < 0.5:
            shape = (*shape[:-2], self._pick([8, 16, 32]), self._pick([8, 16, 32]))
        order = self._pick([[1, 0]] if len(shape) == 2 else [[0, 2, 1], [1, 0, 2], [2, 1, 0]])
        text = f"vtranspose {{ins}} {{outs}} {{temp}} permutation = {order}"
        return Form(
            text, (self.tile(type, shape),), (self.tile(type, tuple(shape[i] for i in order)),)
        )

    def flip(self) -> Form:
        form = self._alike("", self._pick(MOVABLE), ranks=(1, 1, 2))
        return replace(
            form, text=f"vflip {{ins}} {{outs}} flip_axis = {len(form.outputs[0].shape) - 1}"
        )

    def interleave(self) -> Form:
        type, shape = self._pick(["i16", "i32", *FLOATS]), self.shape(1, 1, 2)
        halves = (self.tile(type, shape), self.tile(type, shape))
        whole = self.tile(type, _with(shape, -1, 2 * shape[-1]))
        if self._random.random() < 0.5:
            return Form(
                "vinterleave {ins} {outs} interleave_channel_nums = 2 {temp}", halves, (whole,)
            )
        mode = self._pick(["CHANNEL_0", "CHANNEL_1"])
        return Form(f"vdeinterleave {{ins}} {{outs}} index_mode = <{mode}>", (whole,), halves[:1])

    def gather(self) -> Form:
        type, shape = self._pick(["i16", "i32", *FLOATS]), self.shape(1, 1, 2)
        picked = _with(shape, -1, self._pick(_LENGTHS[:8]))
        inputs = (self.tile(type, shape), self.tile("i32", picked, (0, shape[-1])))
        text = "vgather ins(%v0 : {0}) indices(%v1 : {1}) {outs} {temp}"
        return Form(text, inputs, (self.tile(type, picked),))

    def sort(self) -> Form:
        descending = self._pick(["true", "false"])
        text = f"vsort {{ins}} {{outs}} descending = {descending} sort_axis = -1 {{temp}}"
        return self._alike(text, self._pick(FLOATS), ranks=(1, 1, 2))

    def compress(self) -> Form:
        type, shape = self._pick(["i16", "i32", "bf16", *FLOATS]), self.shape(1)
        return Form(
            "vgathermask ins(%v0 : {0}) mask(%v1 : {1}) {outs}",
            (self.tile(type, shape), self.tile("i1", shape)),
            (self.tile(type, shape), self.tile(self._pick(["i32", "i64"]), (1,))),
        )

    def wide_product(self) -> Form:
        text = "vmulextended {ins} {outs} {temp}"
        form = self._alike(text, "i16", 2, (-30000, 30000), (1, 1, 2))
        return replace(form, outputs=(*form.outputs, self.tile("i16", form.outputs[0].shape)))

    def decomposed(self) -> Form:
        """The vendor's compiler makes other ops of these before it lowers them."""
        tile, whole = self.tile("f32", (16,)), self.tile("f32", (32,))
        pad = "vpad ins(%v0 : {0}) {outs} low[8] high[8] pad_value %v1 : f32"
        return self._pick(
            [
                Form("vconcat dim(0) {ins} {outs}", (tile, tile), (whole,)),
                Form(pad, (tile, Scalar("f32", 1)), (whole,)),
                *(
                    self._alike(f"{name} {{ins}} {{outs}}", "f32")
                    for name in ("vsin", "vcos", "verf", "vtanh")
                ),
                *(
                    self._alike(f"{name} {{ins}} {{outs}}", "i32", 2)
                    for name in ("vmod", "vmulext", "vmulextui")
                ),
            ]
        )

    def _alike(
        self,
        text: str,
        type: str,
        count: int = 1,
        values: tuple[float, float] = (-100, 100),
        ranks: tuple[int, ...] = (),
    ) -> Form:
        shape = self.shape(*ranks)
        inputs = tuple(self.tile(type, shape, values) for _ in range(count))
        return Form(text, inputs, (self.tile(type, shape),))


def _with(shape: tuple[int, ...], axis: int, size: int) -> tuple[int, ...]:
    sizes = list(shape)
    sizes[axis] = size
    return tuple(sizes)


FAMILIES: dict[str, Callable[[Forms], Form]] = {
    make.__name__: make
    for make in (
        *(Forms.load, Forms.store, Forms.copy, Forms.unary, Forms.binary, Forms.shift, Forms.power),
        *(Forms.compare, Forms.select, Forms.cast, Forms.broadcast, Forms.arange, Forms.reduce),
        *(Forms.scan, Forms.transpose, Forms.flip, Forms.interleave, Forms.gather, Forms.sort),
        *(Forms.compress, Forms.wide_product, Forms.decomposed),
    )
}


def form_of(family: str, seed: int) -> Form:
    return FAMILIES[family](Forms(f"{family} {seed}"))
