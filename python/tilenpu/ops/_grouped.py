"""Products by groups, and products of int8 with their scales."""

from typing import Any

import torch
from torch import Tensor
from triton import cdiv

from tilenpu._simulator import current_target
from tilenpu.ops._checks import CUBE_TYPES, INDEX_TYPES, require, require_type
from tilenpu.ops._kernels import grouped as kernels
from tilenpu.ops._launch import launch
from tilenpu.ops._products import strides_of, tiles_for

_RESULT_TYPES = (*CUBE_TYPES, torch.int8, torch.int32)


def _multiply(
    a: Tensor, b: Tensor, ends: Tensor | None, out: Tensor, *terms: Tensor | None
) -> Tensor:
    """`terms` are the bias, the scales of columns and of rows, and the shift."""
    (m, k), n, groups = a.shape, b.shape[-1], 1 if ends is None else len(ends)
    tiles, is_scaled = tiles_for(groups, cdiv(m, groups), [n], k, a), terms[1] is not None
    if is_scaled:
        tiles["TN"] = min(tiles["TN"], 128)  # which the vector cores have room to scale
    dense = tuple(each if each is None else each.contiguous() for each in terms)
    arguments = (
        a,
        b,
        dense,
        out,
        m,
        n,
        k,
        *strides_of(a[None])[1:],
        *strides_of(b.expand(groups, k, n))[1:],
    )
    constants = {"ONE_SCALE": terms[1] is not None and terms[1].numel() == 1, **tiles}
    across, down = cdiv(n, tiles["TN"]), cdiv(m, tiles["TM"])
    if ends is None:
        launch(kernels.of_bytes, (across, down), *arguments, **constants)
    elif out.numel():
        grid = (min(across * (down + groups), current_target().cube_cores),)
        launch(
            kernels.grouped, grid, *arguments, ends.contiguous(), groups, b.stride(0), **constants
        )
    return out


def _require_factors(
    op: str, a: Tensor, b: Tensor, ends: Tensor | None, **rows: Tensor | None
) -> None:
    """Each of `rows` has a number for each column of each matrix of `b`."""
    fits = a.dim() == 2 and b.dim() == (2 if ends is None else 3) and a.shape[1] == b.shape[-2]
    batch = "" if ends is None else "a batch "
    require(fits, op, f"cannot multiply {list(a.shape)} by {batch}{list(b.shape)}")
    if ends is not None:
        require_type(op, INDEX_TYPES, ends=ends)
        fits = ends.shape == b.shape[:1] and len(b) > 0
        require(fits, op, f"ends must have a number for each of {len(b)} groups")
    shape = [*b.shape[:-2], b.shape[-1]]
    for name, row in rows.items():
        require(row is None or list(row.shape) == shape, op, f"{name} must have the shape {shape}")


def int8_matmul(
    a: Tensor,
    b: Tensor,
    column_scales: Tensor | None,
    row_scales: Tensor | None = None,
    bias: Tensor | None = None,
    dtype: torch.dtype = torch.float16,
) -> Tensor:
    """`a @ b`, summed exactly, times the scales. An i32 bias comes before, a float after.

    A result of int8 is rounded and saturates. One of int32 has no scales.
    """
    return scaled_product(a, b, column_scales, row_scales, bias, dtype, None, None)


@torch.library.custom_op("tilenpu::int8_matmul", mutates_args=())
def scaled_product(
    a: Tensor,
    b: Tensor,
    column_scales: Tensor | None,
    row_scales: Tensor | None,
    bias: Tensor | None,
    dtype: torch.dtype,
    offset: Tensor | None,
    ends: Tensor | None,
) -> Tensor:
    """`offset` is a bias of floats beside one of integers. `ends` is as for `grouped_matmul`."""
    out = _scaled_result(a, b, column_scales, row_scales, bias, dtype, offset, ends)
    if bias is not None and bias.is_floating_point():
        bias, offset = None, bias
    offset = offset if offset is None else offset.expand(*b.shape[:-2], b.shape[-1])
    return _multiply(a, b, ends, out, bias, column_scales, row_scales, offset)


@scaled_product.register_fake
def _scaled_result(
    a: Tensor,
    b: Tensor,
    column_scales: Tensor | None,
    row_scales: Tensor | None,
    bias: Tensor | None,
    dtype: torch.dtype,
    offset: Tensor | None,
    ends: Tensor | None,
) -> Tensor:
    op, rows = "int8_matmul", {"column_scales": column_scales, "offset": offset}
    require_type(op, [torch.int8], a=a, b=b)
    rows = {name: row for name, row in rows.items() if row is not None and row.numel() != 1}
    _require_factors(op, a, b, ends, bias=bias, **rows)
    require(row_scales is None or row_scales.shape == a.shape[:1], op, "row_scales needs one a row")
    require(
        dtype in _RESULT_TYPES, op, f"dtype is {dtype}, but must be one of {list(_RESULT_TYPES)}"
    )
    floats = {"column_scales": column_scales, "row_scales": row_scales, "offset": offset}
    if bias is not None and bias.dtype != torch.int32:
        require(offset is None, op, "a bias of floats leaves no room for an offset")
        floats["bias"] = bias
    for name, each in floats.items():
        if each is not None:
            require(dtype != torch.int32, op, f"a result of int32 cannot have {name} of floats")
            require_type(op, CUBE_TYPES, **{name: each})
    require(dtype == torch.int32 or column_scales is not None, op, f"{dtype} needs column_scales")
    return a.new_empty(a.shape[0], b.shape[-1], dtype=dtype)


@torch.library.custom_op("tilenpu::grouped_matmul", mutates_args=())
def grouped_matmul(a: Tensor, b: Tensor, ends: Tensor, bias: Tensor | None = None) -> Tensor:
    """`a[ends[i - 1] : ends[i]] @ b[i] + bias[i]` for each group. Later rows give 0."""
    return _multiply(a, b, ends, _grouped_result(a, b, ends, bias), bias, None, None, None)


@grouped_matmul.register_fake
def _grouped_result(a: Tensor, b: Tensor, ends: Tensor, bias: Tensor | None = None) -> Tensor:
    require_type("grouped_matmul", CUBE_TYPES, a=a, b=b)
    require_type("grouped_matmul", CUBE_TYPES, bias=a if bias is None else bias)
    _require_factors("grouped_matmul", a, b, ends, bias=bias)
    return a.new_empty(a.shape[0], b.shape[2])


@torch.library.custom_op("tilenpu::grouped_along_k", mutates_args=())
def grouped_along_k(a: Tensor, b: Tensor, ends: Tensor) -> Tensor:
    """A matrix for each group of steps."""
    out, (m, k), n = _matrices(a, b, ends), a.shape, b.shape[1]
    tiles = tiles_for(len(ends), m, [n], k // max(len(ends), 1), a)
    launch(
        kernels.grouped_along_k,
        (len(ends), cdiv(n, tiles["TN"]), cdiv(m, tiles["TM"])),
        *(a, b, ends.contiguous(), out, m, n, k),
        *(*strides_of(a[None])[1:], *strides_of(b[None])[1:]),
        **tiles,
    )
    return out


@grouped_along_k.register_fake
def _matrices(a: Tensor, b: Tensor, ends: Tensor) -> Tensor:
    require_type("grouped_matmul", CUBE_TYPES, a=a, b=b)
    require_type("grouped_matmul", INDEX_TYPES, ends=ends)
    _require_factors("grouped_matmul", a, b, None)
    return a.new_empty(ends.shape[0], a.shape[0], b.shape[1])


def _gradients_of_groups(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    a, b, ends, bias = ctx.saved_tensors
    of_bias = None
    if bias is not None:
        of_bias = grouped_along_k(a.new_ones(1, a.shape[0]), gradient, ends)[:, 0].to(bias.dtype)
    of_a, of_b = grouped_matmul(gradient, b.mT, ends), grouped_along_k(a.mT, gradient, ends)
    return of_a, of_b, None, of_bias


grouped_matmul.register_autograd(
    _gradients_of_groups, setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs)
)
