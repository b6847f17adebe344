"""Builds single vector instructions on tiles of any shape."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from tilenpu._builders.views import empty
from tilenpu._ir import is_tile, reshape, with_element
from tilenpu_dialects import hivm
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of


def flat(value: ir.Value) -> ir.Value:
    return reshape(value, [math.prod(shape_of(value))]) if is_tile(value) else value


def on_elements(
    instruction: type[ir.OpView], operands: Sequence[ir.Value], result: ir.Type, **fields: Any
) -> ir.Value:
    """An element-wise instruction. It runs over one axis, where rows need no alignment."""
    destination = empty([math.prod(result.shape)], result.element_type)
    op = instruction(src=list(map(flat, operands)), dst=[destination], **fields)
    return reshape(op.results[0], result.shape)


def bitcast(value: ir.Value, element: ir.Type | str) -> ir.Value:
    return hivm.BitcastOp(value, result=with_element(value, element)).result
