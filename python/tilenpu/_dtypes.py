"""NumPy's types for those of MLIR."""

from typing import Any

import ml_dtypes
import numpy as np

from tilenpu._errors import UnsupportedError
from tilenpu_dialects.mlir import ir

_TYPES: dict[str, Any] = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
    **{
        f"f8{kind}": f"float8_{kind.lower()}" for kind in ("E4M3FN", "E4M3FNUZ", "E5M2", "E5M2FNUZ")
    },
    "i1": np.bool_,
    "index": np.int64,
    **{f"{sign}i{bits}": f"int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "s")},
    **{f"ui{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}
_DTYPES: dict[str, np.dtype[Any]] = {element: np.dtype(type) for element, type in _TYPES.items()}


def dtype_of(value: ir.Value | ir.Type, where: Any = None) -> np.dtype[Any]:
    """How NumPy stores a scalar, or the elements of an array."""
    type = getattr(value, "type", value)
    element = str(type.element_type if isinstance(type, ir.ShapedType) else type)
    if element not in _DTYPES:
        raise UnsupportedError.at(where, f"the device has no type for {element}")
    return _DTYPES[element]


def dtype_named(name: str) -> np.dtype[Any]:
    """One of the dtypes above. Unlike NumPy, it gives none that holds Python objects."""
    return {dtype.name: dtype for dtype in _DTYPES.values()}[name]
