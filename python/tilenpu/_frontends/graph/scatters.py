"""The kernels of `graph.scatter`: a copy of the destination, and then the updates."""

from __future__ import annotations

from tilenpu._frontends.graph.elements import Elements
from tilenpu._frontends.graph.expressions import (
    ZERO,
    Apply,
    Kernel,
    Node,
    Padding,
    Polynomial,
    Update,
    axes_for,
    dense_element,
    dense_strides,
    linear,
    number,
    product,
)
from tilenpu._frontends.graph.host import Host
from tilenpu._ir import element_type
from tilenpu_dialects import graph
from tilenpu_dialects.mlir import ir

_OF_BOOLEANS: dict[str | None, str] = {
    **dict.fromkeys(("ori", "maxui", "minsi"), "maxsi"),
    **dict.fromkeys(("andi", "muli", "minui", "maxsi"), "minsi"),
    "addi": "xori",
}
"""In memory they are bytes, of 0 or 1."""


def launch_scatter(op: graph.ScatterOp, host: Host) -> None:
    shape, element = host.shapes[op.destination], element_type(op.result)
    host.shapes.declare(op.result, shape)
    buffer, place = host.new_place(op.result)
    host.write(op.destination, place)
    host.values[op.result] = buffer

    axes, point = axes_for(host.shapes[op.updates])
    chosen = [at if axis < 0 else ZERO for axis, at in zip(op.axes, point, strict=True)]
    read: Node = dense_element(host.buffer(op.starts), host.shapes[op.starts], chosen)
    wide = read if read.type.width == 64 else Apply("arith.extsi", [read], ir.IndexType.get())
    start, strides = Polynomial.of(wide), [*dense_strides(shape), ZERO]
    offset = start + linear(point, [strides[axis] for axis in op.axes])
    inside = Padding([(start, product(shape))], number(0, element))
    combiner = _OF_BOOLEANS.get(op.combiner, op.combiner) if str(element) == "i1" else op.combiner
    update = Elements(host, axes).at(op.updates, point)
    host.launch(Kernel(axes, {Update(buffer, offset, inside, combiner): update}))
