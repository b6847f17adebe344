"""Joins the products of one matrix with several weights, as of queries, keys and values, into one.

The element-wise ops that follow each of them alike, such as a bias, are joined too.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate, pairwise

import numpy as np
import onnx

from tilenpu._importers.onnx_steps import Scope, Steps, Unknown

_PRODUCTS = ("MatMul", "MatMulInteger")
_ELEMENTWISE = ("Add", "Sub", "Mul", "Div", "Cast")


def join_siblings(graph: onnx.GraphProto, scope: Scope, kept: set[str]) -> bool:
    """`kept` are the values that outputs or subgraphs read. Tells if anything changed."""
    nodes = list(graph.node)
    families: dict[tuple[str, ...], list[onnx.NodeProto]] = defaultdict(list)
    for node in nodes:
        if node.op_type in _PRODUCTS and not node.domain and node.input[1] in scope.weights:
            families[node.op_type, node.input[0]].append(node)
    changed = False
    for family in families.values():
        if len(family) > 1 and {scope.weights[node.input[1]].ndim for node in family} == {2}:
            with suppress(Unknown):
                nodes, changed = _Family(family, nodes, scope, kept).joined(), True
    if changed:
        del graph.node[:]
        graph.node.extend(nodes)
    return changed


class _Family:
    """Each method takes a name or a node from each sibling. It raises Unknown if they differ."""

    def __init__(
        self,
        products: list[onnx.NodeProto],
        nodes: list[onnx.NodeProto],
        scope: Scope,
        kept: set[str],
    ) -> None:
        self._products, self._nodes, self._kept = products, nodes, kept
        self._steps = Steps(products[0], scope)
        self._widths = [scope.weights[node.input[1]].shape[1] for node in products]
        self._producers = {name: node for node in nodes for name in node.output}
        self._first = next(k for k, node in enumerate(nodes) if node is products[0])
        self._later = {name for node in nodes[self._first :] for name in node.output}
        self._wide: dict[tuple[str, ...], str] = {}

    def joined(self) -> list[onnx.NodeProto]:
        """All the graph's nodes. The joined ones stand where the first product did."""
        last, gone = self._products, list(self._products)
        wide = self._join(last)
        with suppress(Unknown):
            while following := [self._only_reader(node.output[0]) for node in last]:
                wide, last = self._join(following), following
                gone += last
        for node, (start, end) in zip(last, pairwise([0, *accumulate(self._widths)]), strict=True):
            self._steps.emit(
                "Identity", [self._steps.Slice(wide, [start], [end], [-1])], node.output
            )
        rest = [node for node in self._nodes[self._first :] if not any(node is n for n in gone)]
        return [*self._nodes[: self._first], *self._steps.nodes, *rest]

    def _only_reader(self, name: str) -> onnx.NodeProto:
        readers = [node for node in self._nodes if name in node.input]
        if len(readers) != 1 or name in self._kept or readers[0].op_type not in _ELEMENTWISE:
            raise Unknown
        return readers[0]

    def _join(self, nodes: Sequence[onnx.NodeProto]) -> str:
        s, first = self._steps, nodes[0]
        if any(
            (n.domain, n.op_type, n.attribute) != ("", first.op_type, first.attribute)
            for n in nodes
        ):
            raise Unknown
        if any(len(node.input) != len(first.input) for node in nodes):
            raise Unknown
        is_product = first.op_type in _PRODUCTS  # whose even operands belong to the matrix
        operands = [
            self._shared(names) if is_product and k % 2 == 0 else self._columns(names)
            for k, names in enumerate(zip(*(node.input for node in nodes), strict=True))
        ]
        wide = s.add(first.op_type, *operands, **Steps(first, s.scope).settings)
        self._wide[tuple(node.output[0] for node in nodes)] = wide
        return wide

    def _shared(self, names: tuple[str, ...]) -> str:
        if len(set(names)) > 1 or names[0] in self._later:
            raise Unknown
        return names[0]

    def _columns(self, names: tuple[str, ...]) -> str:
        """Side by side, or as they are if they are one value for all columns."""
        s = self._steps
        if names in self._wide:
            return self._wide[names]
        if all(map(s.is_constant, names)):
            arrays = list(map(s.value, names))
            is_alike = len({(array.shape[:-1], array.dtype) for array in arrays}) == 1
            sides = list(zip(arrays, self._widths, strict=True))
            if not is_alike or any(a.shape[-1:] not in ((), (1,), (n,)) for a, n in sides):
                raise Unknown
            parts = [np.broadcast_to(array, (*array.shape[:-1], n)) for array, n in sides]
            return s.constant(np.concatenate(parts, -1), arrays[0].dtype)
        if not any(names) or (len(set(names)) == 1 and s.shape(names[0])[-1:] in ((), (1,))):
            return self._shared(names)
        makers = [self._producers[name] for name in names if name in self._producers]
        if len(makers) < len(names) or makers[0].op_type not in _ELEMENTWISE:
            raise Unknown
        return self._join(makers)
