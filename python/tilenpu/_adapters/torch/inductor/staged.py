"""Ops that are compiled only when Inductor's code calls them, and their operands are known."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from tilenpu._adapters.torch.inductor import complexes, matrices, selections
from tilenpu._adapters.torch.inductor.complexes import Parts, parts_of
from tilenpu._adapters.torch.inductor.fused import CannotTrace, fused, on_fakes

aten = torch.ops.aten
_Rule = Callable[..., Any]


class _Stored(NamedTuple):
    """A tensor as its bytes are, without what torch applies to them lazily."""

    data: Tensor
    is_complex: bool
    is_conjugated: bool
    is_negated: bool

    @staticmethod
    def of(x: Tensor) -> "_Stored":
        plain = x.detach().conj() if x.is_conj() else x.detach()
        plain = torch._neg_view(plain) if x.is_neg() else plain
        data = torch.view_as_real(plain) if x.is_complex() else plain
        return _Stored(data, x.is_complex(), x.is_conj(), x.is_neg())

    def read(self) -> Tensor | Parts:
        data = -self.data if self.is_negated else self.data
        if not self.is_complex:
            return data
        return Parts(data[..., 0], -data[..., 1] if self.is_conjugated else data[..., 1])

    def write(self, value: Tensor | Parts) -> None:
        real, imag = parts_of(value)
        if self.is_complex:
            parts = torch.broadcast_tensors(real, -imag if self.is_conjugated else imag)
            real = torch.stack(parts, -1)
        self.data.copy_(-real if self.is_negated else real)


def run(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Gives NotImplemented, having changed nothing, if there is no rule for these arguments."""
    leaves = tree_leaves((args, kwargs))
    is_complex = any(map(_is_complex, leaves))
    try:
        if not is_complex and op in selections.RULES:
            return selections.RULES[op](*args, **kwargs)
        if not is_complex and (op in matrices.RULES or op in _OF_MATRICES):
            return _of_matrices(op, args, kwargs)
        if is_complex and op is aten.copy_.default:
            return _into(args[0], complexes.converted, args[1], args[0].dtype)
        if op in _WITH_OUT and is_complex:
            return _into(kwargs["out"], complexes.RULES[_WITH_OUT[op]], *args)
        if op in complexes.RULES and (is_complex or op in complexes.OF_REALS):
            return _into(_allocated(op, args, kwargs), complexes.RULES[op], *args, **kwargs)
    except CannotTrace:
        pass
    return NotImplemented


def _is_complex(value: Any) -> bool:
    dtype = getattr(value, "dtype", value)
    return dtype.is_complex if isinstance(dtype, torch.dtype) else isinstance(value, complex)


def _allocated(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """The op's results, laid out as Inductor expects them."""

    def real(x: Tensor) -> Tensor:
        return torch.empty_strided(x.shape, x.stride(), dtype=x.dtype)

    return tree_map_only(Tensor, real, on_fakes(op, *args, **kwargs))


def _into(results: Any, rule: _Rule, /, *args: Any, **kwargs: Any) -> Any:
    with torch._C._DisableTorchDispatch():
        stored = tree_map_only(Tensor, _Stored.of, (tree_leaves(results), args, kwargs))
    fused(_write, rule, *stored)
    return results


def _write(rule: _Rule, results: list[_Stored], *operands: Any) -> Any:
    def is_stored(x: object) -> bool:
        return isinstance(x, _Stored)

    args, kwargs = tree_map(lambda x: x.read() if is_stored(x) else x, operands, is_leaf=is_stored)
    if (values := rule(*args, **kwargs)) is NotImplemented:
        raise NotImplementedError
    values = tree_leaves(values, is_leaf=lambda x: isinstance(x, Parts))
    for result, value in zip(results, values, strict=True):
        if result.data.numel():
            result.write(value)
    return ()


def _of_matrices(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    results = _allocated(op, args, kwargs)
    if op is aten.linalg_matrix_exp.default:
        is_half = results.itemsize < 4  # for which the CPU's own gives NaN
        return (
            NotImplemented if is_half else _into(results, torch.clone, matrices.exponential(*args))
        )
    if op is aten.cholesky.default:
        results = results, torch.empty(results.shape[:-2], dtype=torch.int32)
    _into(results, matrices.RULES[_OF_MATRICES.get(op, op)], *args, **kwargs)
    if kwargs.get("check_errors") or op is aten.cholesky.default:
        name = op.overloadpacket.__name__.lstrip("_").replace("linalg_", "linalg.")
        aten._linalg_check_errors(results[-1], name, is_matrix=args[0].dim() == 2)
    return results[0] if op is aten.cholesky.default else results


_OF_MATRICES = {
    aten.cholesky.default: aten.linalg_cholesky_ex.default,
    aten.linalg_matrix_exp.default: None,
}
_WITH_OUT = {aten.mm.out: aten.mm.default, aten.bmm.out: aten.bmm.default}
