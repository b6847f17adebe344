"""Attention in one kernel: a product, a softmax of it, and the product of that with values."""

from __future__ import annotations

from collections.abc import Sequence

from tilenpu._frontends.graph.expressions import (
    Apply,
    Attend,
    Axis,
    Constant,
    Load,
    Loop,
    Node,
    Reduce,
    in_order,
)
from tilenpu._ir.arith import IDENTITIES

_CASTS = ("arith.extf", "arith.truncf")
_LONGEST_HEAD = 256


def attention_in(term: Node, over: Sequence[Axis]) -> Attend | None:
    """The sum of the terms, if each is a softmax's weight times an element of a matrix."""
    factors = _operands(term, "arith.mulf")
    if len(over) != 1 or not factors or term.type.width > 32:
        return None
    [keys] = over
    for weight, values in (factors, factors[::-1]):
        scores = _scores_of(weight, keys)
        if scores and isinstance(values, Load) and _suits_the_cube(scores, values, keys):
            return Attend(scores, values, keys)
    return None


def _bare(node: Node) -> Node:
    return _bare(node.operands[0]) if isinstance(node, Apply) and node.name in _CASTS else node


def _operands(node: Node, name: str) -> list[Node]:
    node = _bare(node)
    return list(map(_bare, node.operands)) if isinstance(node, Apply) and node.name == name else []


def _reduces(node: Node, source: Node, keys: Axis, *combiners: str) -> bool:
    match _operands(node, "arith.maximumf"):
        case [Constant() as start, rest] | [rest, Constant() as start]:  # as JAX starts one
            node = rest if start.attribute.value == IDENTITIES["arith.maximumf"](0) else node
    is_reduction = isinstance(node, Reduce) and node.combiner in combiners and node.over == (keys,)
    return is_reduction and _bare(node.operands[0]) is source


def _scores_of(weight: Node, keys: Axis) -> Node | None:
    """`s`, if the weight is `exp(s - max(s)) / sum(exp(s - max(s)))`."""
    match _operands(weight, "arith.divf"):
        case [power, total] if _reduces(total, power, keys, "arith.addf"):
            for exponent in _operands(power, "math.exp"):
                match _operands(exponent, "arith.subf"):
                    case [s, top] if _reduces(top, s, keys, "arith.maximumf", "arith.maxnumf"):
                        return s
    return None


def _suits_the_cube(scores: Node, values: Load, keys: Axis) -> bool:
    loops = [node for node in in_order([scores]) if isinstance(node, Loop)]
    match loops:
        case [Reduce(factors=(a, b), over=[depth])] if keys in values.axes & (a.axes ^ b.axes):
            queries, others = (b, a) if keys in a.axes else (a, b)
            columns = values.axes - scores.axes
            return (
                bool(queries.axes - others.axes - values.axes)
                and len(columns) == 1
                and all(0 < (axis.size.number or 0) <= _LONGEST_HEAD for axis in (*columns, depth))
                and scores.type.width <= 32
                and not values.padding
            )
    return False
