"""Kernel arguments as tilenpu-run reads and prints them."""

import math
import re
from tokenize import TokenError
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tilenpu._ir.dtypes import NAMES, dtype_named
from tilenpu._support.errors import Error

Array: TypeAlias = NDArray[Any]

_DTYPES = {
    "i1": "bool",
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{name: NAMES[name] for name in ("f16", "f32", "f64", "bf16", "f8E4M3FN", "f8E5M2")},
}
_TYPE_NAMES = {dtype: name for name, dtype in _DTYPES.items()}
_GENERATED = re.compile(r"(?P<shape>(?:\d+x)+)(?P<type>[a-z]\w*)(?:=(?P<fill>.*))?")

SYNTAX = f"""arguments:
  3  -2.5  true         a scalar
  x.npy                 an array from a file, which is not changed
  2x4xf32               a generated array, of zeros unless it has one of these fills:
  4xf16=1.5               one value
  8xi32=1,2,3,4           values, repeated to fill the array
  8xf32=arange[:A[:S]]    A, A+S, A+2S... (0, 1, 2... by default)
  64xbf16=random[:SEED]   standard normal floats, or integers from 0 to 99
  Element types: {" ".join(_DTYPES)}"""


def parse_argument(word: str) -> Array | int | float:
    try:
        if word.lower().endswith(".npy"):
            with open(word, "rb") as file:
                array = np.lib.format.read_array(file, allow_pickle=False)
            return np.ascontiguousarray(array, array.dtype.newbyteorder("="))
        if generated := _GENERATED.fullmatch(word):
            return _generate(generated)
        return _scalar(word.strip())
    except MemoryError:
        raise Error(f"the argument '{word}' does not fit in memory") from None
    except (ValueError, OverflowError, TokenError) as error:
        raise Error(f"cannot read the argument '{word.strip()}': {error}") from None


def _scalar(text: str) -> int | float:
    if text in ("true", "false"):
        return text == "true"
    if re.fullmatch(r"[-+]?\d+", text):
        return int(text)
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"'{text}' is not a number; see --help for the forms") from None


def _generate(match: re.Match[str]) -> Array:
    if match["type"] not in _DTYPES:
        raise ValueError(f"the element types are {' '.join(_DTYPES)}")
    dtype = dtype_named(_DTYPES[match["type"]])
    shape = [int(size) for size in match["shape"].split("x")[:-1]]
    values = _fill(match["fill"] or "0", math.prod(shape), dtype)
    if dtype.kind in "biu" and any(value % 1 for value in values):
        raise ValueError(f"{match['type']} holds only whole numbers")
    return np.resize(np.array(values, dtype), shape)


def _fill(fill: str, count: int, dtype: np.dtype[Any]) -> list[Any]:
    kind, *parameters = fill.split(":")
    if kind == "arange" and len(parameters) <= 2:
        start, step = map(_scalar, parameters + ["0", "1"][len(parameters) :])
        return [start + step * index for index in range(count)]
    if kind == "random" and len(parameters) <= 1:
        generator = np.random.default_rng(int(parameters[0]) if parameters else 0)
        if dtype.kind in "biu":
            return list(generator.integers(2 if dtype.kind == "b" else 100, size=count))
        return list(generator.standard_normal(count))
    values = [_scalar(value) for value in fill.split(",")]
    if len(values) > max(count, 1):
        raise ValueError(f"{len(values)} values do not fit in {count} elements")
    return values


def format_array(array: Array) -> str:
    """One line, with every element: `2x2xf32 = [[0, 1.5], [2, nan]]`."""
    shape = "".join(f"{size}x" for size in array.shape)
    elements = array if array.dtype.kind in "biu" else array.astype(np.float64)
    return f"{shape}{_TYPE_NAMES.get(array.dtype.name, array.dtype)} = {_format(elements.tolist())}"


def _format(value: list[Any] | int | float) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_format, value))}]"
    return f"{value:g}" if isinstance(value, float) else f"{value:d}"
