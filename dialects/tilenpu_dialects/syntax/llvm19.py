"""Upstream ops and attributes that the vendor, on LLVM 19, spells differently.

Both spellings are read; the vendor's is written. Those of `linalg` are in elementwise.py.
A rule gets a scanner that is past the name.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable
from functools import partial

from tilenpu_dialects.syntax.parts import Parts
from tilenpu_dialects.syntax.reader import Piece, joined
from tilenpu_dialects.syntax.scanner import Scanner, Span

_SHAPE_AND_ELEMENT = re.compile(r"memref<((?:[^,<>]|<[^<>]*>)*)")
_SHAPE_AND_STRIDES = re.compile(r"memref<((?:[\d?]+x)+)[\w<>]+,\s*strided<\[([^\]]*)")
_COLLAPSE_UNIT_AXES = '"memref_ext.collapse_unit_axes"'


def _before_type(scanner: Scanner) -> Span:
    """Consumes `%value keywords {attributes} :`."""
    start = scanner.position
    scanner.value()
    for keyword in ("restrict", "writable", "read_only"):
        scanner.accept(keyword)
    if scanner.peek("{"):
        scanner.bracketed("{")
    scanner.expect(":")
    return Span(start, scanner.position)


def _tensor_like(scanner: Scanner, memref: Span) -> str:
    match = _SHAPE_AND_ELEMENT.match(scanner[memref])
    if not match:
        scanner.position = memref.start
        raise scanner.error("expected a memref type")
    return f"tensor<{match[1]}>"


def _read_to_tensor(scanner: Scanner) -> list[Piece]:
    head, memref = _before_type(scanner), scanner.type()
    tensor = scanner.type() if scanner.accept("to") else _tensor_like(scanner, memref)
    return ["bufferization.to_tensor", head, " ", memref, " to ", tensor]


def _read_to_memref(scanner: Scanner) -> list[Piece]:
    head, memref = _before_type(scanner), scanner.type()
    return ["bufferization.to_buffer", head, f" {_tensor_like(scanner, memref)} to ", memref]


def _with_dense_array(name: str, key: str, scanner: Scanner) -> list[Piece]:
    """The attribute `key` was a list of integer attributes."""
    op = Parts(scanner)
    entries: list[list[Piece]] = []
    for entry in op.entries:
        listed = re.fullmatch(rf"{key}\s*=\s*\[(.+)\]\s*", scanner[entry])
        entries.append([f"{key} = array<i64: {listed[1]}>" if listed else entry])
    operands = joined([operand] for operand in op.operands)
    return [f'"{name}"(', *operands, ") {", *joined(entries), "} : ", op.signature]


def _read_generic_collapse(scanner: Scanner) -> list[Piece]:
    start, op = scanner.position, Parts(scanner)
    groups = "".join(text for e in op.entries if (text := scanner[e]).startswith("reassociation"))
    source, result = ("".join(scanner[t] for t in types) for types in (op.inputs, op.outputs))
    if not _keeps_dynamic_axis_stride(groups, source, result):
        return ['"memref.collapse_shape"', Span(start, scanner.position)]
    operands, entries = (joined([s] for s in spans) for spans in (op.operands, op.entries))
    return [_COLLAPSE_UNIT_AXES, "(", *operands, ") {", *entries, "} : ", op.signature]


def _read_collapse(scanner: Scanner) -> list[Piece]:
    start = scanner.position
    value, groups = scanner.value(), scanner.bracketed("[")
    entries = scanner.items("{") if scanner.peek("{") else []
    scanner.expect(":")
    source = scanner.type()
    scanner.expect("into")
    result = scanner.type()
    if not _keeps_dynamic_axis_stride(scanner[groups], scanner[source], scanner[result]):
        return ["memref.collapse_shape", Span(start, scanner.position)]
    attributes = joined([["reassociation = ", groups], *([entry] for entry in entries)])
    return [_COLLAPSE_UNIT_AXES, "(", value, ") {", *attributes, "} : (", source, ") -> ", result]


def _keeps_dynamic_axis_stride(groups: str, source: str, result: str) -> bool:
    """Whether a group such as `1x?` has a static stride in the result."""
    before, after = _SHAPE_AND_STRIDES.match(source), _SHAPE_AND_STRIDES.match(result)
    if not before or not after:
        return False
    sizes = iter(re.findall(r"[\d?]+x", before[1]))
    for group, stride in zip(groups.split("]"), after[2].split(","), strict=False):
        shape = "".join(itertools.islice(sizes, len(re.findall(r"\d+", group))))
        if re.fullmatch(r"(1x)+\?x(1x)*", shape) and "?" not in stride:
            return True
    return False


def _read_system_spec(scanner: Scanner) -> list[Piece]:
    body = scanner[scanner.bracketed("<")]
    upstream = re.sub(r":\s*#hacc\.target_device_spec", "= #dlti.target_device_spec", body)
    return [f"#dlti.target_system_spec{upstream}"]


def _write_to_tensor(scanner: Scanner) -> str:
    head, memref = _before_type(scanner), scanner.type()
    scanner.expect("to")
    scanner.type()
    return f"bufferization.to_tensor{scanner[head]} {scanner[memref]}"


def _write_to_buffer(scanner: Scanner) -> str:
    head, _ = _before_type(scanner), scanner.type()
    scanner.expect("to")
    return f"bufferization.to_memref{scanner[head]} {scanner[scanner.type()]}"


def _write_collapse(scanner: Scanner) -> str:
    (value,) = scanner.items("(")
    entries = {scanner[entry].partition(" =")[0]: scanner[entry] for entry in scanner.items("{")}
    groups = entries.pop("reassociation").partition("= ")[2]
    others = f" {{{', '.join(entries.values())}}}" if entries else ""
    scanner.expect(":")
    (source,), (result,) = scanner.function_type()
    types = f"{scanner[source]} into {scanner[result]}"
    return f"memref.collapse_shape {scanner[value]} {groups}{others} : {types}"


def _write_system_spec(scanner: Scanner) -> str:
    body = scanner[scanner.bracketed("<")]
    body = body.replace("= #dlti.target_device_spec", ": #hacc.target_device_spec")
    return "#dlti.target_system_spec" + re.sub(
        r'("\w+") = ([^,>]+)', r"#dlti.dl_entry<\1, \2>", body
    )


READ: dict[str, Callable[[Scanner], list[Piece]]] = {
    "bufferization.to_tensor": _read_to_tensor,
    "bufferization.to_memref": _read_to_memref,
    "memref.collapse_shape": _read_collapse,
    "#dlti.target_system_spec": _read_system_spec,
}

READ_GENERIC: dict[str, Callable[[Scanner], list[Piece]]] = {
    '"bufferization.to_memref"': lambda _: ['"bufferization.to_buffer"'],
    '"memref.collapse_shape"': _read_generic_collapse,
    **{
        f'"{name}"': partial(_with_dense_array, name, key)
        for name, key in (
            ("vector.constant_mask", "mask_dim_sizes"),
            ("vector.multi_reduction", "reduction_dims"),
        )
    },
}

WRITE: dict[str, Callable[[Scanner], str]] = {
    "bufferization.to_tensor": _write_to_tensor,
    "bufferization.to_buffer": _write_to_buffer,
    _COLLAPSE_UNIT_AXES: _write_collapse,
    "#dlti.target_system_spec": _write_system_spec,
}
