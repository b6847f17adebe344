"""`torch.autocast` on the device, which casts the operands of the ops that it does on a GPU."""

from functools import partial, reduce
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map

from tilenpu.compat._compilation import untraced
from tilenpu.compat._tensors import DEVICE_TYPE, operator_named

_KEY = "AutocastPrivateUse1"
_AUTOCAST = torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, _KEY))
_IN_LOWER_PRECISION = """
    _convolution addbmm addmm addmv addr baddbmm bmm chain_matmul conv1d conv2d conv3d conv_tbc
    conv_transpose1d conv_transpose2d conv_transpose3d convolution einsum gru_cell linalg_multi_dot
    linalg_vecdot linear lstm_cell matmul mm mv prelu rnn_relu_cell rnn_tanh_cell
    scaled_dot_product_attention
"""
_IN_WIDEST_TYPE = """
    addcdiv addcmul atan2 bilinear cross dot grid_sampler index_put scatter_add tensordot vdot
"""

_libraries = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")


def install() -> None:
    _libraries[0].fallback(torch.library.fallthrough_kernel, _KEY)
    for name in torch._C._dispatch_get_registrations_for_dispatch_key("AutocastCUDA"):
        if name.startswith("aten::"):
            short = name.removeprefix("aten::")
            _libraries[1].impl(short, partial(_run, short), _KEY)


def _is_cast(value: Any) -> bool:
    is_ours = isinstance(value, torch.Tensor) and not value.is_cpu
    return is_ours and value.is_floating_point() and value.dtype != torch.float64


@untraced
def _run(name: str, /, *args: Any, **kwargs: Any) -> Any:
    dtype, packet = torch.float32, name.partition(".")[0]
    if packet in _IN_LOWER_PRECISION.split():
        dtype = torch.get_autocast_dtype(DEVICE_TYPE)
    elif packet in _IN_WIDEST_TYPE.split():
        types = [value.dtype for value in tree_leaves((args, kwargs)) if _is_cast(value)]
        dtype = reduce(torch.promote_types, types or [dtype])
    with torch._C._ExcludeDispatchKeyGuard(_AUTOCAST):
        args, kwargs = tree_map(lambda v: v.to(dtype) if _is_cast(v) else v, (args, kwargs))
        return operator_named(name)(*args, **kwargs)
