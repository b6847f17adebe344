"""torch_npu's own operators, with its signatures, on `tilenpu.ops`."""

import torch

from tilenpu.compat._operators import attention, collectives, experts, products, rows  # noqa: F401
from tilenpu.compat._operators.registry import OPERATORS

# No operator here takes these. Code compares types with them, and any use is refused by name.
_TYPES = {
    "int4": torch.int4,
    "hifloat8": torch.bits8,
    "float4_e2m1fn_x2": torch.float4_e2m1fn_x2,
    "float4_e1m2fn_x2": torch.bits4x2,
    "float8_e8m0fnu": torch.float8_e8m0fnu,
}
MEMBERS = OPERATORS | _TYPES
