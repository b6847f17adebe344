"""NumPy's types for those of MLIR."""

from functools import cache
from typing import Any

import numpy as np

from tilenpu._support.errors import UnsupportedError
from tilenpu_dialects.mlir import ir

_EXTENSIONS = {
    "bf16": "bfloat16",
    **{
        f"f8{kind}": f"float8_{kind.lower()}" for kind in ("E4M3FN", "E4M3FNUZ", "E5M2", "E5M2FNUZ")
    },
}
NAMES = {
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **_EXTENSIONS,
    "i1": "bool",
    "index": "int64",
    **{f"{sign}i{bits}": f"int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "s")},
    **{f"ui{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}
"""NumPy's name for each type of element."""


def dtype_of(value: ir.Value | ir.Type | str, where: Any = None) -> np.dtype[Any]:
    """How NumPy stores a scalar, or the elements of an array."""
    type = getattr(value, "type", value)
    element = str(type.element_type if isinstance(type, ir.ShapedType) else type)
    if element not in NAMES:
        raise UnsupportedError.at(where, f"the device has no type for {element}")
    return dtype_named(NAMES[element])


@cache
def dtype_named(name: str) -> np.dtype[Any]:
    """One of the dtypes above. Unlike NumPy, it gives none that holds Python objects."""
    if name not in NAMES.values():
        raise KeyError(name)
    if name in _EXTENSIONS.values():
        import ml_dtypes  # which takes over a second, so only those who use its types wait

        extension: type[np.generic] = getattr(ml_dtypes, name)
        return np.dtype(extension)
    return np.dtype(name)
