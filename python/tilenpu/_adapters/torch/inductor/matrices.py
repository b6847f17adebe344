"""The ops of `torch.linalg`, on real matrices. Eigenvectors and singular vectors are lacking."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx, where

from tilenpu._adapters.torch.inductor.fused import fused
from tilenpu.ops import _factors

aten = torch.ops.aten
_Tensors = tuple[Tensor, ...]


def _flat(x: Tensor, batch: torch.Size, axes: int = 2) -> Tensor:
    own = x.shape[x.dim() - axes :]
    return x.expand(*batch, *own).reshape(batch.numel(), *own).contiguous()


def _batched(x: Tensor, batch: torch.Size) -> Tensor:
    return x.view((*batch, *x.shape[1:]))


def _on_each(kernel: Callable[..., Any], a: Tensor, *args: Any) -> Any:
    results = kernel(_flat(a, a.shape[:-2]), *args)
    if isinstance(results, Tensor):
        return _batched(results, a.shape[:-2])
    return tuple(_batched(each, a.shape[:-2]) for each in results)


def _diagonal(a: Tensor) -> Tensor:
    return a.diagonal(0, -2, -1)


def _identity(like: Tensor, rows: int, columns: int) -> Tensor:
    eye = torch.eye(rows, columns, dtype=like.dtype, device=like.device)
    return eye.expand(*like.shape[:-2], rows, columns)


def _symmetric(a: Tensor, upper: bool = False) -> Tensor:
    a = a.mT if upper else a
    return a.tril() + a.tril(-1).mT


def _first(flags: Tensor) -> Tensor:
    """Counts from 1, and is 0 if none is set."""
    length = flags.shape[-1]
    if not length:
        return flags.new_zeros(flags.shape[:-1], dtype=torch.int32)
    places = torch.arange(1, length + 1, dtype=torch.int32, device=flags.device)
    return where(flags, places, length + 1).amin(-1) % (length + 1)


def _solve_triangular(
    a: Tensor, b: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    if not left:
        return _solve_triangular(a.mT, b.mT, upper=not upper, unitriangular=unitriangular).mT
    if upper:
        a, b = a.flip(-2, -1), b.flip(-2)
        return _solve_triangular(a, b, upper=False, unitriangular=unitriangular).flip(-2)
    if unitriangular:
        a = a.tril(-1) + _identity(a, *a.shape[-2:])
    batch = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return _batched(_factors.solve_lower(_flat(b, batch), _flat(a, batch)), batch)


def _triangular_solve(
    b: Tensor, a: Tensor, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> _Tensors:
    used = a.mT if transpose else a
    return _solve_triangular(used, b, upper=upper != transpose, unitriangular=unitriangular), a


def _lu_factor(a: Tensor, *, pivot: bool = True, check_errors: bool = False) -> _Tensors:
    lu, pivots = _on_each(_factors.lu, a, pivot)
    return lu, pivots, _first(_diagonal(lu) == 0)


def _permutation(pivots: Tensor, like: Tensor) -> Tensor:
    """P, of A = P L U."""
    batch, rows = pivots.shape[:-1], like.shape[-2]
    order = _batched(_factors.order_of_rows(_flat(pivots, batch, 1), rows), batch)
    return (order.unsqueeze(-2) == torch.arange(rows, device=like.device)[:, None]).to(like.dtype)


def _lu_unpack(lu: Tensor, pivots: Tensor, data: bool = True, has_pivots: bool = True) -> _Tensors:
    count, nothing = min(lu.shape[-2:]), lu.new_empty(0)
    lower = lu[..., :count].tril(-1) + _identity(lu, lu.shape[-2], count)
    factors = (lower, lu[..., :count, :].triu()) if data else (nothing, nothing)
    return _permutation(pivots, lu) if has_pivots else nothing, *factors


def _lu(a: Tensor, *, pivot: bool = True) -> _Tensors:
    lu, pivots, _ = _lu_factor(a, pivot=pivot)
    return _lu_unpack(lu, pivots, has_pivots=pivot)


def _lu_solve(
    lu: Tensor, pivots: Tensor, b: Tensor, *, left: bool = True, adjoint: bool = False
) -> Tensor:
    if not left:
        return _lu_solve(lu, pivots, b.mT, adjoint=not adjoint).mT
    if not b.numel():
        return b
    permutation = _permutation(pivots, lu)
    if adjoint:
        x = _solve_triangular(lu.mT, b, upper=False)
        return _permuted(permutation, _solve_triangular(lu.mT, x, upper=True, unitriangular=True))
    x = _solve_triangular(lu, _permuted(permutation.mT, b), upper=False, unitriangular=True)
    return _solve_triangular(lu, x, upper=True)


def _permuted(permutation: Tensor, x: Tensor) -> Tensor:
    """Their product, in which an infinity stays in its row."""
    x, rows = torch.broadcast_tensors(x, permutation.argmax(-1, keepdim=True))
    return x.gather(-2, rows)


def _solve(a: Tensor, b: Tensor, *, left: bool = True, check_errors: bool = False) -> _Tensors:
    lu, pivots, info = _lu_factor(a)
    is_vector = b.dim() == 1 or b.shape == a.shape[:-1]
    x = _lu_solve(lu, pivots, b[..., None] if is_vector else b, left=left)
    return x[..., 0] if is_vector else x, lu, pivots, info


def _inverse(a: Tensor, *, check_errors: bool = False) -> _Tensors:
    lu, pivots, info = _lu_factor(a)
    return _lu_solve(lu, pivots, _identity(a, *a.shape[-2:])), info


def _signed_pivots(a: Tensor) -> _Tensors:
    """Numbers whose product is the determinant, and the factors."""
    lu, pivots, _ = _lu_factor(a)
    is_kept = pivots == torch.arange(1, a.shape[-1] + 1, device=a.device)
    return where(is_kept, _diagonal(lu), -_diagonal(lu)), lu, pivots


def _determinant(a: Tensor) -> _Tensors:
    numbers, *factors = _signed_pivots(a)
    return numbers.prod(-1), *factors


def _log_determinant(a: Tensor) -> _Tensors:
    numbers, *factors = _signed_pivots(a)
    return numbers.sign().prod(-1), numbers.abs().log().sum(-1), *factors


def _cholesky(a: Tensor, upper: bool = False, check_errors: bool = False) -> _Tensors:
    lu = _lu_factor(_symmetric(a, upper), pivot=False)[0]
    factor = (lu / _diagonal(lu).sqrt()[..., None]).triu()
    return factor if upper else factor.mT, _first(~(_diagonal(lu) > 0))


def _cholesky_solve(b: Tensor, factor: Tensor, upper: bool = False) -> Tensor:
    lower = factor.mT if upper else factor
    return _solve_triangular(lower.mT, _solve_triangular(lower, b, upper=False), upper=True)


def _cholesky_inverse(factor: Tensor, upper: bool = False) -> Tensor:
    return _cholesky_solve(_identity(factor, *factor.shape[-2:]), factor, upper)


def _times_q(
    vectors: Tensor, taus: Tensor, a: Tensor, left: bool = True, transpose: bool = False
) -> Tensor:
    if not left:
        return _times_q(vectors, taus, a.mT, transpose=not transpose).mT
    reflections = _flat(vectors[..., : taus.shape[-1]], a.shape[:-2]), _flat(taus, a.shape[:-2], 1)
    result: Tensor = _on_each(_factors.reflect, a, *reflections, transpose)
    return result


def _qr(a: Tensor, mode: str = "reduced") -> _Tensors:
    vectors, taus = _on_each(_factors.householder, a)
    count = a.shape[-2] if mode == "complete" else min(a.shape[-2:])
    q = a.new_empty(0) if mode == "r" else _times_q(vectors, taus, _identity(a, a.shape[-2], count))
    return q, vectors[..., :count, :].triu()


def _singular_values(a: Tensor) -> Tensor:
    """Descending, in f64."""
    wide = a.double() if a.shape[-2] <= a.shape[-1] else a.double().mT
    rows: Tensor = _on_each(_factors.jacobi, wide, wide.shape[-1])
    return rows.square().sum(-1).sqrt().sort(descending=True).values


def _svd(a: Tensor, full_matrices: bool = False, compute_uv: bool = True, **_: Any) -> Any:
    return NotImplemented if compute_uv else (a.new_empty(0), _singular_values(a), a.new_empty(0))


def _eigh(a: Tensor, triangle: str = "L", compute_v: bool = True) -> Any:
    """Once shifted to be positive, eigenvalues are singular values."""
    if compute_v:
        return NotImplemented
    a = _symmetric(a.double(), triangle.upper() == "U")
    shift = a.square().sum((-2, -1)).sqrt()[..., None]
    values = _singular_values(a + shift[..., None] * _identity(a, *a.shape[-2:]))
    return values.flip(-1) - shift, a.new_empty(0)


def drop_unused_vectors(graph: fx.Graph) -> None:
    """Under `torch.compile`, an op such as `svdvals` asks for them in case of a backward pass."""
    for op, place_of_values in ((aten._linalg_svd.default, 1), (aten._linalg_eigh.default, 0)):
        for node in graph.find_nodes(op="call_function", target=op):
            if all(user.args[1:] == (place_of_values,) for user in node.users):
                default = op._schema.arguments[1].default_value
                node.args = *(*node.args, default)[:2], False
                with node.meta["val"][0].fake_mode:
                    node.meta["val"] = op(node.args[0].meta["val"], *node.args[1:])


def _pseudoinverse(
    a: Tensor, *, atol: Tensor | None = None, rtol: Tensor | None = None, hermitian: bool = False
) -> Tensor:
    rows, columns = a.shape[-2:]
    if rows > columns:
        return _pseudoinverse(a.mT, atol=atol, rtol=rtol).mT
    if not a.numel():
        return a.mT
    atol = a.new_zeros(()) if atol is None else atol
    if rtol is None:
        rtol = where(atol > 0, 0, torch.finfo(a.dtype).eps * columns)
    wide = (_symmetric(a) if hermitian else a).double()
    rotated = _on_each(_factors.jacobi, torch.cat([wide, _identity(wide, rows, rows)], -1), columns)
    scaled, rotation = rotated[..., :columns], rotated[..., columns:]
    squares = scaled.square().sum(-1)
    least = torch.maximum(atol, rtol * squares.amax(-1).sqrt())[..., None]
    result: Tensor = scaled.mT @ (
        rotation * where(squares.sqrt() <= least, 0, 1 / squares)[..., None]
    )
    return result


def _small_exponential(a: Tensor) -> _Tensors:
    """Of `a` halved until its series is short, and how often that was."""
    norm = a.abs().sum(-2, keepdim=True).amax(-1, keepdim=True)
    halvings = where(norm.isfinite(), norm.log2().ceil().clamp(min=0), 0)
    small = where(norm.isfinite(), a / halvings.exp2().round(), math.nan)
    total = identity = _identity(a, *a.shape[-2:])
    for k in range(18 if a.dtype == torch.float64 else 10, 0, -1):
        total = identity + small @ total / k
    return total, halvings, halvings.max()


def _square(a: Tensor, times: Tensor) -> _Tensors:
    return where(times > 0, a @ a, a), times - 1


def exponential(a: Tensor) -> Tensor:
    """Runs at once, as the number of launches depends on the data."""
    result = a
    if a.numel():
        result, halvings, most = fused(_small_exponential, a)
        for _ in range(int(most)):
            result, halvings = fused(_square, result, halvings)
    return result


RULES: dict[Any, Callable[..., Any]] = {
    aten.linalg_solve_triangular.default: _solve_triangular,
    aten.triangular_solve.default: _triangular_solve,
    aten.linalg_lu_factor_ex.default: _lu_factor,
    aten.lu_unpack.default: _lu_unpack,
    aten.linalg_lu.default: _lu,
    aten.linalg_lu_solve.default: _lu_solve,
    aten._linalg_solve_ex.default: _solve,
    aten.linalg_inv_ex.default: _inverse,
    aten._linalg_det.default: _determinant,
    aten._linalg_slogdet.default: _log_determinant,
    aten.linalg_cholesky_ex.default: _cholesky,
    aten.cholesky_solve.default: _cholesky_solve,
    aten.cholesky_inverse.default: _cholesky_inverse,
    aten.geqrf.default: lambda a: _on_each(_factors.householder, a),
    aten.ormqr.default: _times_q,
    aten.linalg_householder_product.default: lambda a, taus: _times_q(
        a, taus, _identity(a, *a.shape[-2:])
    ),
    aten.linalg_qr.default: _qr,
    aten._linalg_svd.default: _svd,
    aten._linalg_eigh.default: _eigh,
    aten.linalg_pinv.atol_rtol_tensor: _pseudoinverse,
}
