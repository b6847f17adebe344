"""All about a call that its compiled code depends on."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import TreeSpec, tree_flatten, tree_unflatten


class _Layout(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype


class Signature(NamedTuple):
    structure: TreeSpec
    leaves: tuple[Any, ...]
    spellings: tuple[str, ...]
    """They tell apart what Python holds equal, such as 1 and 1.0, or the two zeros."""

    @staticmethod
    def of(args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple["Signature", list[Tensor]]:
        leaves, structure = tree_flatten((tuple(args), dict(kwargs)))
        kept = [
            _Layout(tuple(x.shape), x.stride(), x.dtype) if torch.is_tensor(x) else x
            for x in leaves
        ]
        spellings = tuple(repr(x) for x in leaves if isinstance(x, int | float | complex))
        return Signature(structure, tuple(kept), spellings), list(filter(torch.is_tensor, leaves))

    def examples(self) -> list[Tensor]:
        layouts = (each for each in self.leaves if isinstance(each, _Layout))
        return [torch.empty_strided(x.shape, x.strides, dtype=x.dtype) for x in layouts]

    def arguments(self, tensors: Iterable[Tensor]) -> Any:
        """The positional and the keyword arguments, with these tensors."""
        given = iter(tensors)
        leaves = [next(given) if isinstance(each, _Layout) else each for each in self.leaves]
        return tree_unflatten(leaves, self.structure)


def written_by(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
    parameters = op._schema.arguments
    given = {**dict(zip((each.name for each in parameters), args, strict=False)), **kwargs}
    return [given.get(each.name) for each in parameters if each.is_write]
