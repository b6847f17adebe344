"""A convolution, and its gradients, become the library's or products of matrices of patches."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from tilenpu.ops import _convolutions as library
from tilenpu.ops._checks import CUBE_TYPES

_Sizes = Sequence[int]
_FEWEST_CHANNELS = 8
"""Of a group's inputs. The library's steps would be shorter than patches are worth."""


def _suits_library(x: Tensor, weight: Tensor, groups: int) -> bool:
    is_wide = x.shape[1] >= _FEWEST_CHANNELS * groups
    is_depthwise = weight.shape[1] == 1 and weight.shape[0] == groups >= _FEWEST_CHANNELS
    has_window = weight.shape[2:].numel() > 1
    return x.dtype in CUBE_TYPES and has_window and weight.numel() > 0 and (is_wide or is_depthwise)


def _dense(*tensors: Tensor) -> list[Tensor]:
    return [x if library.has_channels_last(x) else x.contiguous() for x in tensors]


def _each(numbers: _Sizes, x: Tensor) -> list[int]:
    return list(numbers) * int((x.dim() - 2) // len(numbers))


def _padded(x: Tensor, before: _Sizes, after: _Sizes) -> Tensor:
    pairs = reversed(list(zip(before, after, strict=True)))
    return torch.constant_pad_nd(x, [amount for pair in pairs for amount in pair])


def _patches(x: Tensor, window: _Sizes, stride: _Sizes, dilation: _Sizes, groups: int) -> Tensor:
    """[batch, group, channel and place in the window, *positions]"""
    axes = len(window)
    for axis, (size, step, gap) in enumerate(zip(window, stride, dilation, strict=True)):
        x = x.unfold(2 + axis, (size - 1) * gap + 1, step)[..., ::gap]
    x = x.permute(0, 1, *range(2 + axes, 2 + 2 * axes), *range(2, 2 + axes))
    depth = x.shape[1] // groups * math.prod(window)
    return x.reshape(x.shape[0], groups, depth, *x.shape[2 + axes :])


def _spread(x: Tensor, stride: _Sizes) -> Tensor:
    """With `stride - 1` zeros after each element."""
    for axis, step in enumerate(stride, start=2):
        after = [0, 0] * (x.dim() - 1 - axis) + [0, step - 1]
        x = torch.constant_pad_nd(x.unsqueeze(axis + 1), after).flatten(axis, axis + 1)
    return x


def convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: _Sizes,
    padding: _Sizes,
    dilation: _Sizes,
    transposed: bool,
    output_padding: _Sizes,
    groups: int,
) -> Tensor:
    stride, padding, dilation = (_each(each, x) for each in (stride, padding, dilation))
    window, before, after = weight.shape[2:], padding, padding
    if _suits_library(x, weight, groups):
        axes = zip(
            x.shape[2:], window, stride, padding, dilation, _each(output_padding, x), strict=True
        )
        outputs = [
            (size - 1) * step - 2 * pad + (n - 1) * gap + extra + 1
            if transposed
            else (size + 2 * pad - (n - 1) * gap - 1) // step + 1
            for size, n, step, pad, gap, extra in axes
        ]
        options = stride, padding, dilation, groups, outputs, transposed
        bias = bias if bias is None else bias.contiguous()
        return library.convolve(_dense(x)[0], weight.contiguous(), bias, *options)
    if transposed:
        before = [
            (n - 1) * gap - pad for n, gap, pad in zip(window, dilation, padding, strict=True)
        ]
        extras = zip(before, _each(output_padding, x), stride, strict=True)
        after = [pad + extra - (step - 1) for pad, extra, step in extras]
        x, stride = _spread(x, stride), [1] * len(window)
        weight = weight.unflatten(0, (groups, -1)).transpose(1, 2).flatten(0, 1)
        weight = weight.flip(list(range(2, weight.dim())))
    patches = _patches(_padded(x, before, after), window, stride, dilation, groups)
    rows = weight.reshape(groups, weight.shape[0] // groups, patches.shape[2])
    if rows.shape[1] == 1:  # one output for each group would leave the cube idle
        wide = torch.promote_types(x.dtype, torch.float32) if x.is_floating_point() else x.dtype
        result = (rows.mT.to(wide) * patches.flatten(3).to(wide)).sum(2).to(x.dtype)
    else:
        result = rows @ patches.flatten(3)
    result = result.reshape(x.shape[0], weight.shape[0], *patches.shape[3:])
    return result if bias is None else result + bias.reshape(-1, *[1] * len(window))


def convolution_backward(
    gradient: Tensor,
    x: Tensor,
    weight: Tensor,
    bias_sizes: _Sizes | None,
    stride: _Sizes,
    padding: _Sizes,
    dilation: _Sizes,
    transposed: bool,
    output_padding: _Sizes,
    groups: int,
    wanted: Sequence[bool],
) -> tuple[Tensor | None, ...]:
    stride, padding, dilation = (_each(each, x) for each in (stride, padding, dilation))
    window, axes = weight.shape[2:], range(2, x.dim())
    if _suits_library(x, weight, groups):
        gradient, x = _dense(gradient, x)
        steps = stride, padding, dilation, groups
        return library.gradients(gradient, x, weight.contiguous(), steps, transposed, wanted)
    of_x = of_weight = None
    if wanted[0]:
        sizes = zip(x.shape[2:], window, stride, padding, dilation, strict=True)
        left = [(size + 2 * pad - (n - 1) * gap - 1) % step for size, n, step, pad, gap in sizes]
        options = stride, padding, dilation, not transposed, left, groups
        of_x = convolution(gradient, weight, None, *options)[(..., *map(slice, x.shape[2:]))]
    if wanted[1]:
        large, small = (gradient, x) if transposed else (x, gradient)
        patches = _patches(_padded(large, padding, padding), window, stride, dilation, groups)
        patches = patches[(..., *map(slice, small.shape[2:]))].movedim(0, 2).flatten(2)
        rows = small.unflatten(1, (groups, -1)).movedim(0, 2).flatten(2)
        of_weight = (rows @ patches.mT).reshape(weight.shape)
    return of_x, of_weight, gradient.sum([0, *axes]) if wanted[2] else None
