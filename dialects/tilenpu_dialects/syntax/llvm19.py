"""Upstream ops and attributes that the vendor, on LLVM 19, spells differently.

Both spellings are read; the vendor's is written, except for `linalg`, which is only input.
A rule gets a scanner that is past the name.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from tilenpu_dialects.syntax.reader import Piece
from tilenpu_dialects.syntax.scanner import Scanner, Span

_SHAPE_AND_ELEMENT = re.compile(r"memref<([^,>]*)")
_FUNCTION = re.compile(r"fun\s*=\s*#linalg\.\w+_fn<(\w+)>")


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


def _read_elementwise(scanner: Scanner) -> list[Piece]:
    entries = scanner.items("{") if scanner.peek("{") else []
    for entry in entries:
        if function := _FUNCTION.match(scanner[entry]):
            return [f"linalg.elementwise kind=#linalg.elementwise_kind<{function[1]}>"]
    raise scanner.error("expected the attribute 'fun'")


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


def _write_system_spec(scanner: Scanner) -> str:
    body = scanner[scanner.bracketed("<")]
    body = body.replace("= #dlti.target_device_spec", ": #hacc.target_device_spec")
    return "#dlti.target_system_spec" + re.sub(
        r'("\w+") = ([^,>]+)', r"#dlti.dl_entry<\1, \2>", body
    )


READ: dict[str, Callable[[Scanner], list[Piece]]] = {
    "bufferization.to_tensor": _read_to_tensor,
    "bufferization.to_memref": _read_to_memref,
    "linalg.elemwise_unary": _read_elementwise,
    "linalg.elemwise_binary": _read_elementwise,
    "#dlti.target_system_spec": _read_system_spec,
}

WRITE: dict[str, Callable[[Scanner], str]] = {
    "bufferization.to_tensor": _write_to_tensor,
    "bufferization.to_buffer": _write_to_buffer,
    "#dlti.target_system_spec": _write_system_spec,
}
