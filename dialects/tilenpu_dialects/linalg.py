"""Gives the bindings the classes of `linalg`'s ops, without the DSL that their own module loads.

That takes a quarter of a second, and only builders use it.
"""

from tilenpu_dialects.mlir import _linalg_ops_gen

__all__ = ["_linalg_ops_gen"]
