"""Cross entropy, with no tensor of probabilities."""

from typing import Any

import torch
from torch import Tensor
from triton import cdiv

from tilenpu.ops._checks import CUBE_TYPES, INDEX_TYPES, require, require_type
from tilenpu.ops._kernels import rows as kernels
from tilenpu.ops._launch import launch

_BLOCK = 8192


def cross_entropy(logits: Tensor, labels: Tensor, ignore_index: int = -100) -> Tensor:
    """The f32 loss of each row of a matrix, which is 0 if its label is `ignore_index`."""
    return _forward(logits, labels, ignore_index)[0]


@torch.library.custom_op("tilenpu::cross_entropy", mutates_args=())
def _forward(logits: Tensor, labels: Tensor, ignored: int) -> tuple[Tensor, Tensor]:
    results: tuple[Tensor, Tensor] = _results(logits, labels, ignored)
    arguments = logits.contiguous(), labels.contiguous(), *results, logits.shape[1], ignored
    launch(kernels.cross_entropy, (len(logits),), *arguments, _BLOCK)
    return results


@_forward.register_fake
def _results(logits: Tensor, labels: Tensor, ignored: int) -> tuple[Tensor, Tensor]:
    require_type("cross_entropy", CUBE_TYPES, logits=logits)
    require_type("cross_entropy", INDEX_TYPES, labels=labels)
    fits = logits.dim() == 2 and labels.shape == logits.shape[:1]
    require(fits, "cross_entropy", "logits must be a matrix, with a label for each row")
    losses = labels.new_empty(labels.shape, dtype=torch.float32)
    return losses, torch.empty_like(losses)


@torch.library.custom_op("tilenpu::cross_entropy_backward", mutates_args=())
def _backward(
    gradient: Tensor, logits: Tensor, labels: Tensor, totals: Tensor, ignored: int
) -> Tensor:
    out, (rows, n) = logits.new_empty(logits.shape), logits.shape
    dense = (each.contiguous() for each in (gradient, logits, labels, totals))
    launch(kernels.cross_entropy_backward, (rows, cdiv(n, _BLOCK)), *dense, out, n, ignored, _BLOCK)
    return out


def _keep(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(*inputs[:2], output[1])
    ctx.mark_non_differentiable(output[1])
    ctx.ignored = inputs[2]


_backward.register_fake(lambda gradient, logits, *_: logits.new_empty(logits.shape))
_forward.register_autograd(
    lambda ctx, gradient, _: (_backward(gradient, *ctx.saved_tensors, ctx.ignored), None, None),
    setup_context=_keep,
)
