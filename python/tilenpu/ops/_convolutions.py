"""Convolutions over one to three axes, and their gradients."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from triton import cdiv, next_power_of_2
from triton.language import constexpr

from tilenpu._simulator import current_target
from tilenpu.ops._checks import CUBE_TYPES, require, require_type
from tilenpu.ops._kernels import convolutions as kernels
from tilenpu.ops._launch import launch
from tilenpu.ops._rows import sum_of_rows

_Sizes = Sequence[int]
_TILE = 8192


class _Steps(NamedTuple):
    stride: _Sizes
    padding: _Sizes
    dilation: _Sizes


def convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: int | _Sizes = 1,
    padding: int | _Sizes = 0,
    dilation: int | _Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """As torch's `conv1d`, `conv2d` or `conv3d` of a batch. Channels stay last if they are."""
    op, axes = "convolution", x.dim() - 2
    shapes = f"x {list(x.shape)} and weight {list(weight.shape)}"
    require(1 <= axes <= 3 and weight.dim() == x.dim(), op, f"{shapes} need 3 to 5 axes, alike")
    given = stride, padding, dilation
    steps = _Steps(*([each] * axes if isinstance(each, int) else each for each in given))
    for name, numbers in steps._asdict().items():
        least = 0 if name == "padding" else 1
        fits = not isinstance(numbers, str) and len(numbers) == axes and min(numbers) >= least
        require(fits, op, f"{name} must be one number or {axes}, none below {least}")
    sizes = zip(x.shape[2:], weight.shape[2:], *steps, strict=True)
    outputs = [
        (size + 2 * pad - (n - 1) * gap - 1) // step + 1 for size, n, step, pad, gap in sizes
    ]
    require(all(size > 0 for size in outputs), op, f"{shapes} leave no place for the window")
    return convolve(x, weight, bias, *steps, groups, outputs, False)


def has_channels_last(x: Tensor) -> bool:
    return bool(x.movedim(1, -1).is_contiguous())


def _transpose(x: Tensor, out: Tensor, m: int, n: int, parts: int | None = None) -> Tensor:
    across = min(max(next_power_of_2(n), 16), 128)
    down = min(max(next_power_of_2(m), 16), 2 * _TILE // across // (x.itemsize // 2))
    grid = out.numel() // max(m * n, 1), cdiv(m, down), cdiv(n, across)
    launch(kernels.transpose, grid, x, out, m, n, parts, down, across)
    return out


def _channels_last(x: Tensor) -> Tensor:
    """[batch, *positions, channel], and contiguous."""
    moved = x.movedim(1, -1)
    if moved.is_contiguous():
        return moved
    return _transpose(x.contiguous(), x.new_empty(moved.shape), x.shape[1], x.shape[2:].numel())


def _by_groups(weight: Tensor, groups: int, transposed: bool) -> Tensor:
    """[group, input, output, *window], where the cube can load inputs or outputs as a row."""
    m, n = len(weight), weight.shape[1:].numel()
    if weight.stride(0) != 1 and (weight.stride(1) != 1 or weight.shape[1] == 1):
        turned = _transpose(weight.contiguous(), weight.new_empty(*weight.shape[1:], m), m, n)
        weight = turned.movedim(-1, 0)
    weight = weight.unflatten(0, (groups, -1))
    return weight if transposed else weight.transpose(1, 2)


def _geometry(x: Tensor, outputs: _Sizes, window: _Sizes, steps: _Steps) -> tuple[Any, ...]:
    # Only with a constant step does the compiler copy whole runs of positions.
    numbers = window, map(constexpr, steps.stride), steps.padding, steps.dilation
    return tuple(zip(outputs, x.shape[1:-1], x.stride()[1:-1], *numbers, strict=True))


def _fitting(size: int, most: int) -> int:
    return int(min(max(next_power_of_2(size), 16), most))


def _tiles(m: int, n: int, k: int, like: Tensor, has_bias: bool) -> dict[str, int]:
    across, target = _fitting(n, 256), current_target()
    down = min(target.l0c_size // 4 // across, 256)
    while down > 64 and cdiv(m, down) * cdiv(n, across) < target.cube_cores:
        down //= 2
    step = (
        256 if has_bias and down + across == 512 else 512
    )  # bytes, so that L1 holds two steps and the bias
    return {"TM": down, "TN": across, "TK": _fitting(k, step // like.itemsize)}


def _multiply(x: Tensor, weight: Tensor, bias: Tensor | None, out: Tensor, steps: _Steps) -> None:
    """`x` and `out` have their channels last, and `weight` is by groups."""
    (groups, k, n, *window), m = weight.shape, out.shape[:-1].numel()
    geometry = _geometry(x, out.shape[1:-1], [max(size, 1) for size in window], steps)
    taps = math.prod(window), x.stride(0), geometry, tuple(window[1:]), weight.stride()[3:]
    if k == n == 1 and weight.stride(0) == 1:
        blocks, tiles = _stretches(out)
        lines = tuple(out.shape[1:-2]), out.stride()[:-2], out.stride(-2)
        grid = blocks, cdiv(groups, tiles["TN"])
        launch(
            kernels.convolve_channels, grid, x, weight, bias, out, groups, *taps, *lines, **tiles
        )
        return
    tiles, is_dense = _tiles(m, n, k, x, bias is not None), out.is_contiguous()
    launch(
        kernels.convolve,
        (groups, cdiv(n, tiles["TN"]), cdiv(m, tiles["TM"])),
        *(x, weight, bias, out, m, n, k, *taps, *weight.stride()[:3]),
        *(((), (out.shape[-1],)) if is_dense else (tuple(out.shape[1:-1]), out.stride()[:-1])),
        **tiles,
    )


def _stretches(out: Tensor) -> tuple[int, dict[str, int]]:
    """How many tiles of positions the kernels for single channels have, and their sizes."""
    down = _fitting(out.shape[-2], 64)
    tiles = {"TM": down, "TN": _fitting(out.shape[-1], _TILE // down)}
    return out.shape[:-2].numel() * cdiv(out.shape[-2], down), tiles


def _phases(window: int, stride: int, padding: int, dilation: int) -> list[tuple[Any, ...]]:
    """Along an axis of a transposed convolution, every `stride`-th output meets the same taps.

    For each such set of outputs: those, their taps, and the plain convolution that they are.
    """
    period, phases = stride // math.gcd(stride, dilation), []
    for phase in range(stride):
        taps = (k for k in range(window) if (phase + padding - k * dilation) % stride == 0)
        first = next(taps, window)
        steps = 1, -((phase + padding - first * dilation) // stride), -period * dilation // stride
        phases.append((slice(phase, None, stride), slice(first, None, period), *steps))
    return phases


@torch.library.custom_op("tilenpu::convolution", mutates_args=())
def convolve(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    groups: int,
    outputs: Sequence[int],
    transposed: bool,
) -> Tensor:
    """`outputs` is the result's size along each axis of positions."""
    result = _result(x, weight, bias, stride, padding, dilation, groups, outputs, transposed)
    moved, steps = result.movedim(1, -1), _Steps(stride, padding, dilation)
    out = moved if moved.is_contiguous() else x.new_empty(moved.shape)
    x, weight = _channels_last(x), _by_groups(weight, groups, transposed)
    bias = bias if bias is None else bias.contiguous()
    if transposed:
        for each in itertools.product(*map(_phases, weight.shape[3:], *steps)):
            places, taps, *plain = zip(*each, strict=True)
            _multiply(x, weight[(..., *taps)], bias, out[(slice(None), *places)], _Steps(*plain))
    else:
        _multiply(x, weight, bias, out, steps)
    return result if out is moved else _transpose(out, result, math.prod(outputs), out.shape[-1])


@convolve.register_fake
def _result(x: Tensor, weight: Tensor, bias: Tensor | None, *options: Any) -> Tensor:
    op, (*_, groups, outputs, transposed) = "convolution", options
    require_type(op, CUBE_TYPES, x=x, weight=weight, bias=bias)
    sides = weight.shape[1] * groups, weight.shape[0]
    inputs, channels = reversed(sides) if transposed else sides
    fits = groups > 0 and weight.shape[0] % groups == 0 and x.shape[1] == inputs
    shapes = f"x {list(x.shape)} does not go with weight {list(weight.shape)} in {groups} groups"
    require(fits and weight.numel() > 0, op, shapes)
    require(bias is None or bias.shape == (channels,), op, f"bias must have {channels} elements")
    if has_channels_last(x) and not x.is_contiguous():
        return x.new_empty(x.shape[0], *outputs, channels).movedim(-1, 1)
    return x.new_empty(x.shape[0], channels, *outputs)


@torch.library.custom_op("tilenpu::convolution_of_weights", mutates_args=())
def of_weights(
    x: Tensor,
    gradient: Tensor,
    window: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    groups: int,
) -> Tensor:
    """Of a convolution that is not transposed."""
    out = _weights(x, gradient, window, groups)
    x, y, taps = _channels_last(x), _channels_last(gradient), math.prod(window)
    m, n, k = y.shape[:-1].numel(), y.shape[-1] // groups, x.shape[-1] // groups
    geometry = _geometry(x, y.shape[1:-1], window, _Steps(stride, padding, dilation))
    if k == n == 1:
        blocks, tiles = _stretches(y)
        across = cdiv(groups, tiles["TN"])
        parts = max(min(current_target().vector_cores // (taps * across), blocks), 1)
        sums = x.new_empty(parts, out.numel(), dtype=torch.float32)
        arguments = x, y, sums, blocks, groups, x.stride(0), geometry
        launch(kernels.correlate_channels, (parts, taps, across), *arguments, **tiles)
        return _transpose(sums, out, taps, groups, parts)
    cores = current_target().cube_cores
    tiles = {"TM": _fitting(k, 128), "TN": _fitting(n, 256), "TK": 512 // x.itemsize}
    grid = taps * groups, cdiv(n, tiles["TN"]), cdiv(k, tiles["TM"])
    # There are few weights for many positions, so each tile's sum is cut into parts.
    steps, programs = max(cdiv(m, tiles["TK"]), 1), math.prod(grid)
    parts = min(
        range(1, 17), key=lambda each: cdiv(each * programs, cores) * (cdiv(steps, each) + 4)
    )
    sums = x.new_empty(parts, out.numel(), dtype=torch.float32)
    launch(
        kernels.correlate,
        (parts * grid[0], *grid[1:]),
        *(x, y, sums, m, n, k, taps, groups, cdiv(steps, parts) * tiles["TK"], x.stride(0)),
        geometry,
        **tiles,
    )
    return _transpose(sums, out, k * taps, len(out), parts)


@of_weights.register_fake
def _weights(x: Tensor, gradient: Tensor, window: _Sizes, *options: Any) -> Tensor:
    return x.new_empty(gradient.shape[1], x.shape[1] // options[-1], *window)


@torch.library.custom_op("tilenpu::channels_last", mutates_args=())
def _with_channels_last(x: Tensor) -> Tensor:
    return _channels_last(x).movedim(-1, 1)


def gradients(
    gradient: Tensor,
    x: Tensor,
    weight: Tensor,
    options: Sequence[Any],
    transposed: bool,
    wanted: Sequence[bool],
) -> tuple[Tensor | None, ...]:
    """`options` are the stride, the padding, the dilation and the groups."""
    if not has_channels_last(gradient):  # once for all three
        gradient = _with_channels_last(gradient)
    large, small = (gradient, x) if transposed else (x, gradient)
    return (
        convolve(gradient, weight, None, *options, x.shape[2:], not transposed)
        if wanted[0]
        else None,
        of_weights(large, small, weight.shape[2:], *options) if wanted[1] else None,
        sum_of_rows(gradient.movedim(1, -1).flatten(0, -2)) if wanted[2] else None,
    )


def _keep(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:2])
    ctx.options, ctx.transposed = inputs[3:7], inputs[8]


def _differentiate(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    x, weight = ctx.saved_tensors
    return *gradients(gradient, x, weight, ctx.options, ctx.transposed, ctx.needs_input_grad), *[
        None
    ] * 6


_with_channels_last.register_fake(lambda x: x.new_empty(x.movedim(1, -1).shape).movedim(-1, 1))
convolve.register_autograd(_differentiate, setup_context=_keep)
