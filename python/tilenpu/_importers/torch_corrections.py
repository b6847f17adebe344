"""Respells the ops of the `torch` dialect that torch-mlir would lower to wrong values."""

import re
from collections.abc import Sequence

from tilenpu._ir import build, name_of, producer, rewrite
from tilenpu._ir.arith import predicate_of
from tilenpu._support.errors import UnsupportedError
from tilenpu_dialects.mlir import arith, ir

SUSPECT = re.compile(r",ui(8|16|32|64)>|constant_pad_nd|aten\.pad|onnx\.Pad")
"""Is found in each module that needs correcting."""

_UNSIGNED = re.compile(r"(?<=,)ui(8|16|32)(?=>$)")
_DTYPE_CODES = {"ui8": 0, "si32": 3, "si64": 4}
_SIGN_AWARE = re.compile(
    r"to\.dtype|view|permute|transpose|(un)?squeeze|(un)?flatten|broadcast_to|slice|select|flip"
    r"|clone|contiguous|size|dim$|numel|index|gather|embedding|constant_pad_nd|bitwise_(and|x?or)"
    r"|.*quantize|int_repr|item|Int\.|Float\."
)
"""These only move elements, or are lowered with the sign in mind."""
_SIGNLESS = re.compile(
    r"(add|sub|mul|neg|eq|ne|sum|cumsum|prod|where|bitwise_not|tri[lu]|b?mm)\b|cat"
)


def correct(module: ir.Operation) -> None:
    rewrite(module, lambda op: _without_negative_pads(op) or _on_signed_integers(op))


def _on_signed_integers(op: ir.OpView) -> Sequence[ir.Value] | None:
    """Most lowerings read an unsigned integer as signed, so they get a wider one."""
    name = name_of(op).removeprefix("torch.aten.")
    if name == name_of(op) or _SIGN_AWARE.match(name) or op.regions:
        return None
    if any(str(x.type).endswith(",ui64>") for x in op.operands) and not _SIGNLESS.match(name):
        raise UnsupportedError.at(op, f"'{name}' of uint64 is not supported: it would read a sign")
    if not any(_UNSIGNED.search(str(x.type)) for x in op.operands):
        return None
    operands = [_converted(x, _signed(x.type)) for x in op.operands]
    types = [_signed(each.type) for each in op.results]
    wide = ir.Operation.create(name_of(op), types, operands, dict(op.attributes.items()))
    return [_converted(new, old.type) for new, old in zip(wide.results, op.results, strict=True)]


def _signed(type: ir.Type) -> ir.Type:
    text = _UNSIGNED.sub(lambda found: "si64" if found[1] == "32" else "si32", str(type))
    return ir.Type.parse(text)


def _converted(value: ir.Value, type: ir.Type) -> ir.Value:
    if value.type == type:
        return value
    no = build("torch.constant.bool", [], _type("bool"), value=ir.BoolAttr.get(False))
    none = build("torch.constant.none", [], _type("none"))
    # The lowering goes by the result's type. torch has no code for the wider unsigned types.
    code = _integer(_DTYPE_CODES.get(str(type)[:-1].rpartition(",")[2], 0))
    return build("torch.aten.to.dtype", [value, code, no, no, none], type)


def _without_negative_pads(op: ir.OpView) -> Sequence[ir.Value] | None:
    """A pad that keeps the shape would be folded away, so what it takes off becomes a slice."""
    if name_of(op) != "torch.aten.constant_pad_nd":
        return None
    x, listed, filler = op.operands
    widths = [_known(each) for each in getattr(producer(listed), "operands", ())]
    known = [each for each in widths if each is not None]
    shaped = re.fullmatch(r"!torch\.vtensor<\[(.*)\],(\w+)>", str(x.type))
    if not shaped or len(known) < len(widths) or min(known, default=0) >= 0:
        return None
    sizes = shaped[1].split(",")
    for axis, (start, end) in enumerate(zip(known[::2], known[1::2], strict=True), 1):
        if sizes[-axis] != "?":
            sizes[-axis] = str(int(sizes[-axis]) + min(start, 0) + min(end, 0))
        bounds = -axis, max(-start, 0), end if end < 0 else 2**63 - 1, 1
        type = _type(f"vtensor<[{','.join(sizes)}],{shaped[2]}>")
        x = build("torch.aten.slice.Tensor", [x, *map(_integer, bounds)], type)
    listed = build("torch.prim.ListConstruct", [_integer(max(n, 0)) for n in known], listed.type)
    return [build(name_of(op), [x, listed, filler], op.results[0].type)]


def _known(value: ir.Value) -> int | None:
    op = producer(value)
    return int(op.attributes["value"].value) if op and name_of(op) == "torch.constant.int" else None


def _type(name: str) -> ir.Type:
    return ir.Type.parse(f"!torch.{name}")


def _integer(number: int) -> ir.Value:
    value = ir.IntegerAttr.get(ir.IntegerType.get_signless(64), number)
    return build("torch.constant.int", [], _type("int"), value=value)


def keep_nans(module: ir.Operation) -> None:
    """In linalg, where torch-mlir has spelled a maximum or a minimum as a choice that drops NaN."""
    rewrite(module, _as_extreme)


def _as_extreme(op: ir.OpView) -> ir.Value | None:
    test = producer(op.operands[0]) if name_of(op) == "arith.select" else None
    if test is None or name_of(test) != "arith.cmpf":
        return None
    (a, b), chosen, relation = test.operands, list(op.operands)[1:], predicate_of(test)[1:]
    if relation not in ("gt", "ge", "lt", "le") or chosen not in ([a, b], [b, a]):
        return None
    is_maximum = (relation[0] == "g") == (chosen[0] == a)
    return arith.maximumf(a, b) if is_maximum else arith.minimumf(a, b)
