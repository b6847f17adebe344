"""Gives rotary embeddings to the library, which reads each row once and swaps halves on chip."""

import operator
from typing import Any, NamedTuple

import torch
from torch import fx

from tilenpu._adapters.torch.inductor.nodes import (
    call,
    is_row,
    operands,
    sizes_of,
    unconverted,
    without_copy,
)
from tilenpu.ops._checks import CUBE_TYPES

aten = torch.ops.aten


class _Rotation(NamedTuple):
    """`result = x * cos + cat([-x[..., half:], x[..., :half]], -1) * sin`"""

    result: fx.Node
    x: fx.Node
    cos: fx.Node
    sin: fx.Node


class _Norm(NamedTuple):
    source: fx.Node
    weight: fx.Node
    eps: float


def use_library_rotations(graph: fx.Graph) -> None:
    sums = graph.find_nodes(op="call_function", target=aten.add.Tensor, sort=True)
    found = [rotation for node in sums if (rotation := _rotation(node)) and _suits(rotation)]
    while found:
        count = 2 if len(found) > 1 and _share_a_launch(*found[:2]) else 1
        group, found = found[:count], found[count:]
        # Read again, since an operand may be the result of an earlier rotation.
        _replace([rotation for each in group if (rotation := _rotation(each.result))])


def _rotation(node: fx.Node) -> _Rotation | None:
    match [operands(term, aten.mul.Tensor) for term in operands(node, aten.add.Tensor)]:
        case [[x, cos], [turned, sin]] if _is_turned(turned, x):
            return _Rotation(node, x, cos, sin)
    return None


def _is_turned(node: fx.Node, x: fx.Node) -> bool:
    shape = x.meta["val"].shape if isinstance(x.meta.get("val"), torch.Tensor) else ()
    if node.target is not aten.cat.default or not shape or not isinstance(width := shape[-1], int):
        return False
    last = (-1, len(shape) - 1)

    def is_half(part: fx.Node, start: int) -> bool:
        if part.target is not aten.slice.Tensor or len(part.args) != 4:
            return False
        source, axis, first, _ = part.args
        is_there = source is x and axis in last and first == start
        return bool(is_there and sizes_of(part)[-1] == str(width // 2))

    match node.args:
        case [[negated, first], axis] if axis in last and width % 2 == 0:
            second = operands(negated, aten.neg.default)
            return bool(second) and is_half(second[0], width // 2) and is_half(first, 0)
    return False


def _suits(rotation: _Rotation) -> bool:
    result, x, *_ = values = [node.meta["val"] for node in rotation]
    if not all(isinstance(each, torch.Tensor) and each.dtype in CUBE_TYPES for each in values):
        return False
    shapes = [sizes_of(node) for node in rotation]
    fits = shapes[0] == shapes[1] and shapes[2] == shapes[3] and shapes[2][-1:] == shapes[1][-1:]
    has_same_layout = _gives_layout(x, result)
    is_dense = str(x.stride(-1)) == "1"
    return bool(fits and x.dim() <= 4 and result.dtype == x.dtype and is_dense and has_same_layout)


def _gives_layout(x: Any, result: torch.Tensor) -> bool:
    """The library lays a result out like its operand, and later views may rely on the strides."""
    with x.fake_mode:
        return _layout(torch.empty_like(x)) == _layout(result)


def _operand(x: fx.Node, result: fx.Node) -> fx.Node:
    view = without_copy(x)
    return view if _gives_layout(view.meta["val"], result.meta["val"]) else x


def _layout(x: torch.Tensor) -> list[str]:
    return [str(step) for size, step in zip(x.shape, x.stride(), strict=True) if str(size) != "1"]


def _share_a_launch(first: _Rotation, second: _Rotation) -> bool:
    """As queries and keys do, which differ in one axis along which the angles are the same."""
    a, b, angles = sizes_of(first.x), sizes_of(second.x), sizes_of(first.cos)
    if (first.cos, first.sin) != (second.cos, second.sin) or not len(a) == len(b) == len(angles):
        return False
    differing = [angle for m, n, angle in zip(a, b, angles, strict=True) if m != n]
    return differing in ([], ["1"]) and all(user > second.result for user in first.result.users)


def _norm(x: fx.Node) -> _Norm | None:
    """The RMS norm of each head that `x` is a permutation of, if only its rotation needs it."""
    if x.target is not aten.permute.default or x.args[1][-1] != len(x.args[1]) - 1:
        return None
    width, steps = x.meta["val"].shape[-1], [x.args[0]]

    def through(op: object, *constants: object) -> bool:
        """Goes on to the first operand of the latest step."""
        node = steps[-1]
        matches = node.target is op and not node.kwargs and node.args[1:] == constants
        steps.extend(node.args[:1] if matches else ())
        return matches

    match operands(x.args[0], aten.mul.Tensor):
        case [weight, scaled] if is_row(weight, width) and weight.meta["val"].dtype in CUBE_TYPES:
            factors = operands(unconverted(scaled), aten.mul.Tensor)
        case _:
            return None
    steps += [scaled, unconverted(scaled), *factors[1:]]
    if len(factors) < 2 or not through(aten.rsqrt.default):
        return None
    eps: Any = steps[-1].args[-1] if steps[-1].args else None
    is_norm = (
        isinstance(eps, float)
        and through(aten.add.Tensor, eps)
        and through(aten.mean.dim, [-1], True)
        and through(aten.pow.Tensor_Scalar, 2)
        and steps.pop() is factors[0]
    )
    source = unconverted(factors[0])
    is_alike = source.meta["val"].dtype == x.meta["val"].dtype and sizes_of(source) == sizes_of(
        steps[0]
    )
    is_dense = _layout(source.meta["val"]) == _layout(steps[0].meta["val"])
    is_lone = len(x.users) == 3 and all(len(step.users) == 1 for step in steps)
    return _Norm(source, weight, eps) if is_norm and is_alike and is_dense and is_lone else None


def _replace(group: list[_Rotation]) -> None:
    last, _, cos, sin = group[-1]
    with last.graph.inserting_before(last):
        xs, weights, eps = [each.x for each in group], [], 0.0
        norms = [norm for x in xs if (norm := _norm(x))]
        if len(norms) == len(xs) and len({norm.eps for norm in norms}) == 1:
            xs = [
                call(aten.permute.default, x, n.source, x.args[1])
                for x, n in zip(xs, norms, strict=True)
            ]
            weights, eps = [norm.weight for norm in norms], norms[0].eps
        xs = [_operand(x, each.result) for x, each in zip(xs, group, strict=True)]
        arguments = xs, cos, sin, False, False, weights, eps
        results = call(torch.ops.tilenpu.rotary.default, last, *arguments)
        for k, each in enumerate(group):
            each.result.replace_all_uses_with(call(operator.getitem, each.result, results, k))
