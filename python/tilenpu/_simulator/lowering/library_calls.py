"""The rule for a call into the vendor's library."""

from __future__ import annotations

from tilenpu._native import REGION_SHIFT, Role, Space
from tilenpu._simulator.lowering.function import FunctionLowering
from tilenpu._simulator.lowering.views import View
from tilenpu._simulator.lowering.words import Word, add, either, multiply
from tilenpu._simulator.vendor.conversion import ORIGIN, WRITES
from tilenpu._simulator.vendor.loading import function_named
from tilenpu._support.errors import UnsupportedError
from tilenpu_dialects.mlir import ir

_ROLES = {"plainly": Role.WRITE, "atomically": Role.ATOMIC}
_SCALAR = -1  # In place of a rank, as in lib/vendor/library_call.h.


def call_library(lowering: FunctionLowering, op: ir.OpView) -> None:
    """The vendor's tool passes some functions an argument too many, which is dropped, or no
    scratch buffer, which is then null."""
    name, origin = op.attributes["callee"].value, op.attributes[ORIGIN].value
    operands = [lowering.operand(value) for value in op.operands]
    function = function_named(name, lowering.is_cube)
    if (
        function is None
        or op.results
        or any(
            isinstance(operand, View) != is_memref
            for operand, is_memref in zip(operands, function.takes_memref, strict=False)
        )
    ):
        message = f"the vendor lowers this '{origin}' to a call of {name}, which its library lacks"
        raise UnsupportedError.at(op, message)
    views = [operand for operand in operands if isinstance(operand, View)]
    lowering.require_defined(op, "an address", either(view.undefined for view in views))
    role = _ROLES[op.attributes[WRITES].value] if WRITES in op.attributes else None
    written = [(role, view) for view in views if role is not None and view.space is Space.GM]
    # The parameter says that no result of an atomic is used.
    site = lowering.sites.add(op, operands=written, parameters=[0])
    described = [
        (len(operand.sizes) if isinstance(operand, View) else _SCALAR, operand.type, operand.space)
        for operand in operands
    ]
    lowering.sites.kernel.set_library_call(site, function.address, described)
    words = [
        word
        for operand in operands
        for word in (_descriptor(operand) if isinstance(operand, View) else operand.words())
    ]
    lowering.sites.call("call_library", site, *words)


def _descriptor(view: View) -> list[Word]:
    pointer = view.address
    if view.space is Space.GM:
        pointer = add(pointer, multiply(add(view.region, 1), 1 << REGION_SHIFT))
    return [pointer, view.offset, *view.sizes, *view.strides]
