"""Builds the ONNX nodes that take the place of one."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any, TypeAlias

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tilenpu._importers.model import Array
from tilenpu._importers.onnx_shapes import shape_of

_LARGEST_INLINE_CONSTANT = 256
"""Axes, pads and scales must be constants for torch-mlir. They are far smaller than this."""


def is_weight(constant: Array) -> bool:
    """Whether it passes as an input. torch-mlir's literals cannot be unsigned."""
    return constant.size > _LARGEST_INLINE_CONSTANT or constant.dtype.kind == "u"


@dataclass(frozen=True)
class Scope:
    """What is known of the values of a graph, and of the graphs around it."""

    weights: dict[str, Array]
    opset: int
    types: ChainMap[str, onnx.ValueInfoProto] = field(default_factory=ChainMap)
    constants: ChainMap[str, onnx.TensorProto] = field(default_factory=ChainMap)
    makers: ChainMap[str, onnx.NodeProto] = field(default_factory=ChainMap)
    unshifted: dict[str, tuple[str, str]] = field(default_factory=dict)
    """For a quantised value, the floats that are added and clipped to give it."""
    final: set[str] = field(default_factory=set)
    """Results whose nodes are not respelled again."""
    numbers: Iterator[int] = field(default_factory=count)

    def inside(self, graph: onnx.GraphProto) -> Scope:
        types = {value.name: value for value in (*graph.input, *graph.value_info, *graph.output)}
        constants = {tensor.name: tensor for tensor in graph.initializer}
        for node in graph.node:
            if node.op_type == "Constant" and [each.name for each in node.attribute] == ["value"]:
                constants[node.output[0]] = node.attribute[0].t
            elif node.op_type == "Constant" and node.attribute[0].name == "value_ints":
                integers = np.array(node.attribute[0].ints, np.int64)
                constants[node.output[0]] = numpy_helper.from_array(integers)
        for name, tensor in constants.items():
            types[name] = helper.make_tensor_value_info(name, tensor.data_type, tensor.dims)
        makers = self.makers.new_child({name: node for node in graph.node for name in node.output})
        known = self.types.new_child(types), self.constants.new_child(constants), makers
        return Scope(self.weights, self.opset, *known, self.unshifted, self.final, self.numbers)


class Unknown(Exception):
    """A rule needs a type, a size or a constant that the model does not give."""


class Steps:
    """A method with an op's name, such as `Mul`, adds a node and returns the name of its result."""

    def __init__(self, node: onnx.NodeProto, scope: Scope) -> None:
        self.node, self.scope = node, scope
        self.settings = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        self.nodes: list[onnx.NodeProto] = []

    def __getattr__(self, op: str) -> Callable[..., str]:
        return partial(self.add, op)

    def inputs(self, count: int) -> list[str]:
        """Those that are left out are empty."""
        return [*self.node.input, *[""] * count][:count]

    def new_name(self) -> str:
        return f"tilenpu step {next(self.scope.numbers)}"

    def emit(self, op: str, inputs: Sequence[str], outputs: Sequence[str], **settings: Any) -> None:
        """The node keeps the line of the one that it stands for, and that one's op as its text."""
        text = self.node.doc_string
        self.nodes.append(helper.make_node(op, inputs, outputs, self.node.name, text, **settings))

    def add(self, op: str, *inputs: str | Sequence[int], **settings: Any) -> str:
        """An input that is no name is a list of integers."""
        names = [x if isinstance(x, str) else self.constant(x, np.int64) for x in inputs]
        self.emit(op, names, [result := self.new_name()], **settings)
        return result

    def constant(self, value: Any, dtype: Any) -> str:
        array = np.array(value, dtype, order="C")
        if not is_weight(array):
            return self.add("Constant", value=numpy_helper.from_array(array))
        array.flags.writeable = False
        self.scope.weights[name := self.new_name()] = array
        return name

    def cast(self, value: str, dtype: Any) -> str:
        return self.add("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def reduce(self, op: str, value: str, axes: Sequence[int], keepdims: int = 1) -> str:
        if self.scope.opset < (13 if op == "ReduceSum" else 18):
            return self.add(op, value, axes=axes, keepdims=keepdims)
        return self.add(op, value, axes, keepdims=keepdims)

    def dtype(self, name: str) -> np.dtype[Any]:
        code = self._described(name).type.tensor_type.elem_type
        if not code:
            raise Unknown
        dtype: np.dtype[Any] = helper.tensor_dtype_to_np_dtype(code)
        return dtype

    def shape(self, name: str) -> tuple[int | None, ...]:
        if not self._described(name).type.tensor_type.HasField("shape"):
            raise Unknown
        return shape_of(self._described(name))

    def dimensions(self, name: str) -> list[int | str]:
        """Each size, or else its name, which may be empty."""
        named = self._described(name).type.tensor_type.shape.dim
        sizes = zip(self.shape(name), named, strict=True)
        return [each.dim_param if size is None else size for size, each in sizes]

    def sizes(self, name: str, axes: Sequence[int]) -> list[int]:
        sizes = [size for axis in axes if (size := self.shape(name)[axis]) is not None]
        if len(sizes) < len(axes):
            raise Unknown
        return sizes

    def maker(self, name: str, *ops: str) -> Steps:
        """The node that gives a value, which must be one of these."""
        node = self.scope.makers.get(name)
        if node is None or node.domain or node.op_type not in ops:
            raise Unknown
        return Steps(node, self.scope)

    def is_constant(self, name: str) -> bool:
        return name in self.scope.weights or name in self.scope.constants

    def value(self, name: str) -> Array:
        if name in self.scope.weights:
            return self.scope.weights[name]
        if name not in self.scope.constants:
            raise Unknown
        return np.asarray(numpy_helper.to_array(self.scope.constants[name]))

    def _described(self, name: str) -> onnx.ValueInfoProto:
        if name not in self.scope.types:
            raise Unknown
        return self.scope.types[name]


Spelling: TypeAlias = Callable[[Steps], str | Sequence[str] | None]
"""Builds a node's results from other ops, or returns None to leave it as it is."""
