"""Printing: MLIR prints our ops in generic form, and that text is translated."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable

from tilenpu_dialects.mlir import ir
from tilenpu_dialects.syntax import llvm19
from tilenpu_dialects.syntax.generic import GenericOp
from tilenpu_dialects.syntax.names import names
from tilenpu_dialects.syntax.scanner import STRING, ScanError, Scanner
from tilenpu_dialects.syntax.writer import OpWriter

# LLVM 19 has no ranges in locations.
_RANGE_END = re.compile(r'(?<=":)(\d+:\d+) to \d*:\d+')

# What MLIR's own output can have that needs translating, and the strings that hide the same.
_OPS = re.compile(
    "|".join([STRING, *(re.escape(name) for name in llvm19.WRITE if name[0].isalpha())])
)
# No string hides one of these, as MLIR escapes the quotes in strings.
_KEYWORD_ATTRIBUTE = re.compile(r'(#\w+\.[\w.]+)<"([^"]*)">')
_ONE_LINE_OP = re.compile(r"\(([^)\n]*)\)(?! \()([^\n]*)")
_LOCATION_ALIAS = re.compile(r" loc\(#loc\d*\)$")
_ALIASES = re.compile(r"\n#loc\d* = [^\n]*| loc\(#loc\d*\)(?=\n)")
_LOCATIONS = re.compile(rf'({STRING})| loc\((?:{STRING}|[^()"]|\((?:{STRING}|[^()"])*+\))*+\)')
# MLIR escapes this character wherever it prints one.
_OPERAND = "\0"


def print_op(op: ir.Operation | ir.OpView, generic: bool = False, locations: bool = False) -> str:
    """The text of a valid op, as the vendor's tools read it. Only the generic form suits an op
    that does not verify."""
    text: str = op.operation.get_asm(
        print_generic_op_form=generic, enable_debug_info=locations, assume_verified=True
    )
    if locations:
        text = _RANGE_END.sub(r"\1", text)
    return _replace(_attributes(text), _generic_op if generic else _op)


def without_locations(text: str) -> str:
    """What `print_op` gives for a module, from what it gave with `locations`."""
    # Nearly all are aliases. No string hides one at the end of a line, as MLIR escapes newlines.
    lines = _ALIASES.sub("", f"\n{text}").split("\n")[1:]
    return "\n".join(map(_without_location, lines))


def _without_location(line: str) -> str:
    return _LOCATIONS.sub(lambda match: match[1] or "", line) if " loc(" in line else line


def show(thing: object) -> str:
    """A type, an attribute or a message that quotes some, as a user writes them."""
    try:
        return _attributes(str(thing))
    except ScanError:
        # A message may name an attribute without its parameters.
        return str(thing)


def _replace(
    text: str, rule: Callable[[str, Scanner], str | None], pattern: re.Pattern[str] = _OPS
) -> str:
    """Applies a rule to each name. If it gives text, that replaces all it has consumed."""
    scanner = Scanner(text)
    pieces = []
    copied = 0
    while match := pattern.search(text, scanner.position):
        scanner.position = match.end()
        if replacement := rule(match[0], scanner):
            pieces += [text[copied : match.start()], replacement]
            copied = scanner.position
    return "".join([*pieces, text[copied:]])


def _attributes(text: str) -> str:
    """Translates the types and attributes in the text."""
    known = names()

    def keyword(match: re.Match[str]) -> str:
        name, value = match.groups()
        if name not in known.enums:
            return match[0]
        is_bare = known.enums[name].is_bare
        return f"{name.replace('.', '<')} {value}>" if is_bare else f"{name}<{value}>"

    def parameters(name: str, scanner: Scanner) -> str | None:
        if name not in known.custom:
            return None if name[0] == '"' else llvm19.WRITE[name](scanner)
        body = _replace(scanner[scanner.bracketed("<")][1:-1], parameters, others)
        return f"{name}<{short}>" if (short := known.custom[name].shorten(body)) else name

    others = _any_of((*known.custom, *(name for name in llvm19.WRITE if name[0] == "#")))
    return _replace(_KEYWORD_ATTRIBUTE.sub(keyword, text), parameters, others)


@functools.cache
def _any_of(attributes: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join([STRING, *(rf"{re.escape(name)}(?![\w.])" for name in attributes)]))


def _op(name: str, scanner: Scanner) -> str | None:
    line = _ONE_LINE_OP.match(scanner.text, scanner.position)
    if not line or name[1:-1] not in names().ops:
        return _whole_op(name, scanner)
    operands, rest = line[1].split(", "), _LOCATION_ALIAS.sub("", line[2])
    scanner.position = line.start(2) + len(rest)
    return _template(name, len(operands) if line[1] else 0, rest).format(*operands)


@functools.lru_cache(4096)
def _template(name: str, operands: int, rest: str) -> str:
    """Most ops differ from an earlier one only in their operands."""
    values = ", ".join(f"%{_OPERAND}{position}{_OPERAND}" for position in range(operands))
    text = _replace(f"{name}({values}){rest}", _whole_op)
    return re.sub(
        f"%{_OPERAND}(\\d+){_OPERAND}", r"{\1}", text.replace("{", "{{").replace("}", "}}")
    )


def _whole_op(name: str, scanner: Scanner) -> str | None:
    if name in llvm19.WRITE:
        return llvm19.WRITE[name](scanner)
    if not (op := GenericOp.read(name, scanner)):
        return None
    translate = functools.partial(_replace, rule=_op)
    return OpWriter(op, translate).custom_form() if op.op_class.format else op.for_users(translate)


def _generic_op(name: str, scanner: Scanner) -> str | None:
    op = GenericOp.read(name, scanner)
    return op.for_users(functools.partial(_replace, rule=_generic_op)) if op else None
