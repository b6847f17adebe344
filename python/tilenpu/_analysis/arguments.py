"""The arguments that a launch supplies for a kernel, such as its workspace."""

from __future__ import annotations

from tilenpu._ir import blocks_of
from tilenpu_dialects import hacc
from tilenpu_dialects.mlir import ir

ROLE = "hacc.arg_type"


def argument_of(function: ir.OpView, role: hacc.ArgType) -> ir.Value | None:
    arguments = blocks_of(function)[0].arguments
    for argument, attributes in zip(
        arguments, function.attributes.get("arg_attrs", ()), strict=False
    ):
        if ROLE in attributes and hacc.ArgType.of(attributes[ROLE]) is role:
            return argument
    return None
