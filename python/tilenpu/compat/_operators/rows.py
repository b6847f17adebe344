"""Norms, activations, rotations and quantisation."""

from typing import Any

import torch
from torch import Tensor

from tilenpu import ops
from tilenpu.compat._operators.registry import operator, refuse
from tilenpu.ops import _rows
from tilenpu.ops._checks import require


def _normalise(x: Tensor, residual: Tensor | None, gamma: Tensor, epsilon: float) -> Any:
    axes = gamma.dim()
    shapes = f"gamma has shape {list(gamma.shape)}, which that of x, {list(x.shape)}, must end with"
    require(axes and x.shape[-axes:] == gamma.shape, "npu_rms_norm", shapes)
    added = None if residual is None else residual.flatten(-axes)
    out, scales, total = _rows.normalise(
        x.flatten(-axes), gamma.flatten(), None, added, epsilon, False
    )
    return out.view(x.shape), scales.view(*x.shape[:-axes], *[1] * axes), total


@operator("(Tensor self, Tensor gamma, float epsilon=1e-06) -> (Tensor, Tensor)")
def npu_rms_norm(self: Tensor, gamma: Tensor, epsilon: float) -> Any:
    return _normalise(self, None, gamma, epsilon)[:2]


@operator("(Tensor x1, Tensor x2, Tensor gamma, float epsilon=1e-06) -> (Tensor, Tensor, Tensor)")
def npu_add_rms_norm(x1: Tensor, x2: Tensor, gamma: Tensor, epsilon: float) -> Any:
    out, scales, total = _normalise(x1, x2, gamma, epsilon)
    return out, scales, total.view(x1.shape)


@operator("(Tensor self, int dim=-1) -> Tensor")
def npu_swiglu(self: Tensor, dim: int) -> Tensor:
    shape = list(self.shape)
    require(shape[dim] % 2 == 0, "npu_swiglu", f"an axis of {shape[dim]} has no halves")
    shape[dim] //= 2
    return ops.swiglu(self.flatten(dim)).view(shape)


@operator(
    "(Tensor self, Tensor r1, Tensor r2, str rotary_mode='half', Tensor? rotate=None) -> Tensor"
)
def npu_rotary_mul(self: Tensor, r1: Tensor, r2: Tensor, rotary_mode: str) -> Tensor:
    refuse("npu_rotary_mul", rotary_mode=rotary_mode not in ("half", "interleave"))
    interleaved = rotary_mode == "interleave"
    if not (torch.is_grad_enabled() and (r1.requires_grad or r2.requires_grad)):
        return ops.rotary(self, r1, r2, interleaved=interleaved).contiguous()
    # The library's op gives the angles no gradient.
    x = self.float()
    turned = ops.rotary(x, torch.zeros_like(r1), torch.ones_like(r2), interleaved=interleaved)
    return (x * r1 + turned * r2).to(self.dtype).contiguous()


@operator("""(
    Tensor input, *, Tensor? smooth_scales=None, Tensor? group_index=None,
    ScalarType? dst_type=None,
    str quant_mode="pertoken", float dst_type_max=0.0) -> (Tensor, Tensor)""")
def npu_dynamic_quant(
    input: Tensor, smooth_scales: Any, group_index: Tensor | None, dst_type: torch.dtype | None
) -> Any:
    op = "npu_dynamic_quant"
    refuse(op, dst_type=dst_type not in (None, torch.int8))
    if group_index is None:
        return ops.quantise(input, smooth_scales)
    shape = (len(group_index), input.shape[-1])
    fits = smooth_scales is not None and smooth_scales.shape == shape
    require(fits, op, f"with group_index, smooth_scales must have the shape {list(shape)}")
    rows = torch.arange(input.shape[:-1].numel(), device=input.device)
    groups = (rows[:, None] >= group_index).sum(1)
    return ops.quantise(input.float() * smooth_scales[groups].view(input.shape))


@operator(
    "(Tensor(a) self, int acl_format, ScalarType? customize_dtype=None) -> Tensor(a)",
    ignored="acl_format customize_dtype",
)
def npu_format_cast(self: Tensor) -> Tensor:
    """Every tensor here keeps its plain layout, which only speed could tell from another."""
    return self
