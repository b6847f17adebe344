"""Rules for the vector ops that work element by element."""

from __future__ import annotations

from collections.abc import Iterator

from tilenpu._emitter.elements import c_type, float_literal, from_float, per_repeat, to_float
from tilenpu._emitter.filling import can_spread, fetch, fill, fill_rows, in_lanes, spread
from tilenpu._emitter.function import Function, Scalar, rule
from tilenpu._emitter.instructions import counting, issue, matrices, require_aligned
from tilenpu._emitter.numbers import high, low, round_up
from tilenpu._emitter.views import View, in_rows
from tilenpu._ir import constant_of
from tilenpu_dialects import hivm
from tilenpu_dialects.hivm import AddressSpace, CastKind, CompareMode, RoundMode
from tilenpu_dialects.hivm.scratch import SPREAD_ELEMENTS

FLOATS = ("f16", "f32")
NUMBERS = (*FLOATS, "i16", "i32")
_LOGIC = {hivm.VAndOp: "And", hivm.VOrOp: "Or", hivm.VNotOp: "Not"}
_ARITHMETIC = {
    hivm.VAbsOp: ("Abs", FLOATS),
    hivm.VExpOp: ("Exp", FLOATS),
    hivm.VLnOp: ("Ln", FLOATS),
    hivm.VRecOp: ("Reciprocal", FLOATS),
    hivm.VSqrtOp: ("Sqrt", FLOATS),
    hivm.VRsqrtOp: ("Rsqrt", FLOATS),
    hivm.VReluOp: ("Relu", (*FLOATS, "i32")),
    hivm.VAddOp: ("Add", NUMBERS),
    hivm.VSubOp: ("Sub", NUMBERS),
    hivm.VMulOp: ("Mul", NUMBERS),
    hivm.VDivOp: ("Div", FLOATS),
    hivm.VMaxOp: ("Max", NUMBERS),
    hivm.VMinOp: ("Min", NUMBERS),
    hivm.VShLOp: ("ShiftLeft", ("i16", "i32")),
    hivm.VShROp: ("ShiftRight", ("i16", "i32")),
}
_WITH_SCALAR = {
    **{name: f"{name}s" for name in ("Add", "Mul", "Max", "Min")},
    **{name: name for name in ("ShiftLeft", "ShiftRight")},
}
_EXACT_CASTS = {"i8>f16", "ui8>f16", "i16>f32", "f16>f32", "bf16>f32", "i32>i64"}
_NARROWING_CASTS = {"i32>i16", "i64>i32"}
_ROUNDING_CASTS = {
    *("i16>f16", "i32>f32", "i64>f32", "bf16>i32"),
    *(f"f16>{target}" for target in ("i8", "ui8", "i16", "i32")),
    *(f"f32>{target}" for target in ("i16", "i32", "i64", "f16", "bf16", "f32")),
}


def _operands(f: Function, op: hivm.ElementwiseOp) -> tuple[View, list[View | Scalar]]:
    """The inputs that are tiles have the result's shape."""
    target = f.views[op.dst[0]]
    inputs: list[View | Scalar] = []
    for value in op.src:
        if (view := f.views.get(value)) is None:
            inputs.append(f.scalars[value])
        else:
            view = view.permuted(op.transpose) if op.transpose else view
            view = view.repeated(target.sizes) if op.broadcast else view
            inputs.append(view.shaped(target.sizes, view.strides))
    return target, inputs


def _is_one_element(view: View) -> bool:
    axes = zip(view.sizes, view.strides, strict=True)
    return view.count != 1 and all(size == 1 or stride == 0 for size, stride in axes)


def _in_block(f: Function, value: Scalar, like: View, position: int = 0) -> View:
    """A scalar as an operand, from a block of the scratch buffer. A barrier must follow."""
    block = f.scratch(like.element, (position + 1) * like.block).shifted(position * like.block)
    fill(f, block.shaped([like.block]), value)
    return block.shaped(like.sizes, [0] * len(like.sizes))


def _spread_out(f: Function, target: View, inputs: list[View | Scalar]) -> Iterator[list[View]]:
    """The operands of instructions, with a block for each element that is repeated along a row."""
    inputs = [fetch(f, x) if isinstance(x, View) and _is_one_element(x) else x for x in inputs]
    tiles = [x if isinstance(x, View) else _in_block(f, x, target) for x in inputs]
    views = in_rows([target, *tiles])
    narrow = [k + 1 for k, x in enumerate(inputs) if x is tiles[k] and not views[k + 1].strides[-1]]
    if len(narrow) + sum(not isinstance(x, View) for x in inputs) > 1:
        raise f.refusal("if two of its inputs are repeated along rows")
    if not narrow:
        if tiles != inputs:
            f.barrier()
        yield views
        return
    [position], rank = narrow, len(views[0].sizes)
    for indices in f.code.nest(views[0].sizes[: rank - 2]):
        matrix = [view.at(indices) for view in views]
        (rows, _), (step, _) = matrix[position].sizes, matrix[position].strides
        column = matrix[position].shaped([rows if step else 1], [step])
        if rank > 2:
            f.barrier()
        for spreads in f.code.either(can_spread(column)):
            count = high(round_up(column.count, SPREAD_ELEMENTS if spreads else 1))
            blocks = f.scratch(target.element, count * target.block)
            if spreads:
                spread(f, blocks, column)
            else:
                fill_rows(f, blocks.shaped([column.count, target.block]), column)
        f.barrier()
        matrix[position] = blocks.shaped(matrix[0].sizes, [target.block if step else 0, 0])
        yield matrix


@rule(*_ARITHMETIC)
def _arithmetic(f: Function, op: hivm.ElementwiseOp) -> None:
    (name, elements), (target, inputs) = _ARITHMETIC[type(op)], _operands(f, op)
    if target.element not in elements:
        raise f.refusal(f"on {target.element}, for which the vector unit has no instruction")
    if name in (*_WITH_SCALAR, "Sub"):
        left, right = inputs
        commutes = name in ("Add", "Mul", "Max", "Min")
        if commutes and isinstance(left, View) and _is_one_element(left):
            left, right = right, left
        if isinstance(left, View) and (left.strides[-1:] != (0,) or target.sizes[-1] == 1):
            if isinstance(right, View) and _is_one_element(right):
                right = fetch(f, right)
            if not isinstance(right, View):
                if name == "Sub":
                    name, right = "Add", _negated(right, target.element, constant_of(op.src[1]))
                return issue(f, _WITH_SCALAR[name], [target, left], f.typed(right, target.element))
    if name.startswith("Shift"):
        raise f.refusal("unless it shifts by a scalar")
    for views in _spread_out(f, target, inputs):
        issue(f, name, views)
    return None


def _negated(value: Scalar, element: str, constant: float | None) -> Scalar:
    if not isinstance(value, str):
        return 0 - value
    if constant:
        return float_literal(-constant, element)
    return from_float(f"-({to_float(value, element)})", element)


@rule(*_LOGIC)
def _logic(f: Function, op: hivm.ElementwiseOp) -> None:
    """The instructions take 16 bits."""
    for views in _spread_out(f, *_operands(f, op)):
        if (lanes := in_lanes(views)) is None:
            raise f.refusal("on a part of a tile that does not end with a pair of bytes")
        require_aligned(f, views)
        issue(f, _LOGIC[type(op)], [view.typed("ui16") for view in lanes])


def _rows(f: Function, tiles: list[View]) -> Iterator[list[View]]:
    """For the instructions on masks, whose bits follow each other from repeat to repeat."""
    views = in_rows(tiles)
    require_aligned(f, views)
    for matrix in matrices(f, views):
        for row in f.code.loop("row", matrix[0].sizes[0]):
            yield [view.at([row]) for view in matrix]


@rule(hivm.VCmpOp)
def _compare(f: Function, op: hivm.VCmpOp) -> None:
    """It compares whole repeats. The bits past the end fall into the mask's last block."""
    target, (left, right) = _operands(f, op)
    assert isinstance(left, View)
    mode, is_integer = op.compare_mode, left.element == "i32"
    is_equality = mode in (CompareMode.EQ, CompareMode.NE)
    if target.element != "i1" or not (left.element in FLOATS or (is_integer and is_equality)):
        raise f.refusal("unless it gives bits, and compares f16 or f32, or i32 for equality")
    tiles, lanes = [target, left], per_repeat(left.element)
    scalar = [] if isinstance(right, View) else [f.typed(right, left.element)]
    relation = f"CMPMODE::{'EQ' if is_integer else mode.name}"
    for bits, *rows in _rows(f, [*tiles, right] if isinstance(right, View) else tiles):
        length = bits.sizes[0]
        if not bits.may_round_up(lanes):
            raise f.refusal("into a part of a mask that does not end with a repeat")
        arguments = (*map(f.tensor, (bits, *rows)), *scalar, relation)
        name = "Compares" if scalar else "Compare"
        if high(length) <= left.block:
            steps = "{1, 0, 8, 8}" if scalar else "{1, 0, 0, 8, 8, 8}"
            f.code.call(name, *arguments, lanes, 1, steps)
            continue
        reach = round_up(length, lanes)
        starts = (high(row.buffer.start) + low(row.offset) * row.bits // 8 for row in rows)
        size = f.memory_size(AddressSpace.UB)
        if any(size - low(reach) * left.bits // 8 < start < size for start in starts):
            raise f.refusal("here, as whole repeats would pass the end of UB")
        f.code.call(name, *arguments, reach)
    if is_integer and mode is CompareMode.NE:
        f.barrier()
        issue(f, "Not", [in_rows([target])[0].typed("ui16")] * 2)


@rule(hivm.VSelOp)
def _select(f: Function, op: hivm.VSelOp) -> None:
    target, (mask, yes, no) = _operands(f, op)
    if op.broadcast or not isinstance(mask, View) or mask.element != "i1":
        raise f.refusal("unless it has a bit for each element")
    _choose(f, target, mask, yes, no)


def _choose(f: Function, target: View, mask: View, yes: View | Scalar, no: View | Scalar) -> None:
    """The forms of `Select` that take a mask keep 8 KiB of UB for themselves, and these do not.

    The compare register holds the second choice if that is a scalar, and else the mask's address.
    """
    if target.bits not in (16, 32):
        raise f.refusal(f"on {target.element}, for which the vector unit has no instruction")
    element = f"f{target.bits}"
    tiles = [target, mask, yes if isinstance(yes, View) else _in_block(f, yes, target, 1)]
    register = f.scratch(target.element, target.block)
    if not isinstance(no, View):
        fill(f, register, no)
        f.code.call("setCompareRegister", f.tensor(register))
    for to, bits, *choices in _rows(f, [*tiles, no] if isinstance(no, View) else tiles):
        tensors = [f.tensor(view.typed(element)) for view in (to, *choices)]
        first = "1" if choices[0].strides == (1,) else "0"
        steps = f"{{1, {first}, 1, 8, {8 * int(first)}, 8}}"
        if isinstance(no, View):
            f.code.call("pointToMask", f.tensor(register.typed("ui32")), f.tensor(bits))
            name = f"Select<{c_type(element)}, SELMODE::VSEL_TENSOR_TENSOR_MODE>"
        else:
            name, tensors = "Select", [tensors[0], f.tensor(bits), tensors[1]]
        with counting(f, element, to.sizes[0]):
            f.code.call(name, *tensors, 1, steps)


@rule(hivm.VCastOp)
def _cast(f: Function, op: hivm.VCastOp) -> None:
    target, (source,) = _operands(f, op)
    assert isinstance(source, View)
    if op.cast is CastKind.BITCAST or op.broadcast:
        raise f.refusal("as a bitcast or a broadcast")
    if source.element == "i1":
        is_float = "f" in target.element
        one, zero = (float_literal(n, target.element) if is_float else n for n in (1, 0))
        return _choose(f, target, source, one, zero)
    if op.cast is CastKind.UNSIGNED:
        source, target = (
            v.typed(f"u{v.element}") if v.element[0] == "i" else v for v in (source, target)
        )
    pair, wraps = (
        f"{source.element}>{target.element}",
        op.round_mode is RoundMode.TRUNC_WITH_OVERFLOW,
    )
    if wraps and pair in ("i16>i8", "i32>i8"):
        return _keep_low_bytes(f, target, source)
    if wraps and pair in _NARROWING_CASTS:
        return _wrap(f, target, source)
    if pair in _EXACT_CASTS | _NARROWING_CASTS:
        return issue(f, "Cast", [target, source], "RoundMode::CAST_NONE")
    if pair not in _ROUNDING_CASTS:
        raise f.refusal(f"from {source.element} to {target.element}, which takes two instructions")
    return issue(f, "Cast", [target, source], f"RoundMode::CAST_{op.round_mode.name}")


def _wrap(f: Function, target: View, source: View) -> None:
    f.code.call("SetSaturationFlag<SaturationMode::CAST>", "false")
    issue(f, "Cast", [target, source], "RoundMode::CAST_NONE")
    f.code.call("SetSaturationFlag<SaturationMode::CAST>", "true")


def _keep_low_bytes(f: Function, target: View, source: View) -> None:
    """Once the sign of each low byte is extended, the way through f16 is exact."""
    target, source = in_rows([target, source])
    words = f.scratch_like(source, "i16")
    if source.bits == 32:
        _wrap(f, words, source)
        f.barrier()
    for name, views, extra in (
        ("ShiftLeft", [words, words if source.bits == 32 else source], "int16_t(8)"),
        ("ShiftRight", [words, words], "int16_t(8)"),
        ("Cast", [words.typed("f16"), words], "RoundMode::CAST_RINT"),
    ):
        issue(f, name, views, extra)
        f.barrier()
    issue(f, "Cast", [target, words.typed("f16")], "RoundMode::CAST_TRUNC")
