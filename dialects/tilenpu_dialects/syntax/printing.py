"""Printing: MLIR prints our ops in generic form, and that text is translated."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable

from tilenpu_dialects.mlir import ir
from tilenpu_dialects.syntax import llvm19
from tilenpu_dialects.syntax.generic import GenericOp
from tilenpu_dialects.syntax.names import names
from tilenpu_dialects.syntax.scanner import ScanError, Scanner
from tilenpu_dialects.syntax.writer import OpWriter

# LLVM 19 has no ranges in locations.
_RANGE_END = re.compile(r'(?<=":)(\d+:\d+) to \d*:\d+')


def print_op(op: ir.Operation | ir.OpView, generic: bool = False, locations: bool = False) -> str:
    """The text of a valid op, as the vendor's tools read it. Only the generic form suits an op
    that does not verify."""
    text: str = op.operation.get_asm(
        print_generic_op_form=generic, enable_debug_info=locations, assume_verified=True
    )
    if locations:
        text = _RANGE_END.sub(r"\1", text)
    text = _replace(text, _attribute)
    return _replace(text, _generic_op if generic else _op)


def show(thing: object) -> str:
    """A type, an attribute or a message that quotes some, as a user writes them."""
    try:
        return _replace(str(thing), _attribute)
    except ScanError:
        # A message may name an attribute without its parameters.
        return str(thing)


def _replace(text: str, rule: Callable[[str, Scanner], str | None]) -> str:
    """Applies a rule to each name. If it gives text, that replaces all it has consumed."""
    pattern = names().pattern
    scanner = Scanner(text)
    pieces = []
    copied = 0
    while match := pattern.search(text, scanner.position):
        scanner.position = match.end()
        if replacement := rule(match[0], scanner):
            pieces += [text[copied : match.start()], replacement]
            copied = scanner.position
    return "".join([*pieces, text[copied:]])


def _attribute(name: str, scanner: Scanner) -> str | None:
    known = names()
    if name in known.enums:
        return name + scanner[scanner.bracketed("<")].replace('"', "")
    if name in known.custom:
        body = _replace(scanner[scanner.bracketed("<")][1:-1], _attribute)
        return f"{name}<{known.custom[name].shorten(body)}>"
    return llvm19.WRITE[name](scanner) if name[0] == "#" and name in llvm19.WRITE else None


def _op(name: str, scanner: Scanner) -> str | None:
    if name[0] != "#" and name in llvm19.WRITE:
        return llvm19.WRITE[name](scanner)
    if not (op := GenericOp.read(name, scanner)):
        return None
    translate = functools.partial(_replace, rule=_op)
    return OpWriter(op, translate).custom_form() if op.op_class.format else op.for_users(translate)


def _generic_op(name: str, scanner: Scanner) -> str | None:
    op = GenericOp.read(name, scanner)
    return op.for_users(functools.partial(_replace, rule=_generic_op)) if op else None
