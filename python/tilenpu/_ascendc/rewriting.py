"""Turns preprocessed Ascend C into plain C++, and leaves every token on its line.

The keywords for kernels go, `<<<...>>>` becomes a call, and each loop tells the simulator of its
iterations. That is how a loop is timed, lets other cores run, and can be interrupted.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from tilenpu._ascendc.tokens import Tokens

_RUNTIME = "::tilenpu::ascendc"
_KEYWORDS = ("__global__", "__vector__", "__cube__")
_WITH_ARGUMENTS = ("__mix__", "KERNEL_TASK_TYPE_DEFAULT")
_LOOPS = ("for", "while", "do")
_DIVISIONS = {"/", "%", "/=", "%="}
_UNARY = {"++", "--", "~", "!"}
_BINARY = {*"+-*&|^?<>", "<<", ">>", "&&", "||"}
_BINARY |= {f"{op}=" for op in (*"+-*&|^<>=!", "<<", ">>")}


class _Edit(NamedTuple):
    start: int
    end: int
    text: str


def plain_cpp(text: str, tokens: Tokens) -> str:
    pieces, copied = [], 0
    edits = (edit for index in range(len(tokens)) for edit in _edits_at(tokens, index))
    for start, end, new in sorted(edits, key=lambda edit: edit[:2]):
        pieces += [text[copied:start], new]
        copied = end
    return "".join([*pieces, text[copied:]])


def _edits_at(tokens: Tokens, index: int) -> Iterator[_Edit]:
    text = tokens[index]
    has_brackets = tokens[index + 1] == "(" and index + 1 in tokens.partner
    if text in _KEYWORDS:
        yield _replace(tokens, index, "")
    elif text in _WITH_ARGUMENTS and has_brackets:
        yield from (_replace(tokens, at, "") for at in range(index, tokens.after(index + 1)))
    elif text == "<<<" and tokens[index - 1] != "operator":
        yield from _launch(tokens, index)
    elif text in ("for", "while") and has_brackets:
        yield from _loop(tokens, index)
    elif text == "goto":
        yield _before(tokens, index, f"if (!{_RUNTIME}::iterate(0, 0, true)) {{}} else ")
    elif text == "constexpr" and tokens[index - 1] == "if" and has_brackets:
        # One build serves both kinds of core, so `g_coreType` is no constant.
        condition = range(index, tokens.after(index + 1))
        if any(tokens[at] in ("kindOfCore", "isCube") for at in condition):
            yield _replace(tokens, index, "")


def _replace(tokens: Tokens, index: int, text: str) -> _Edit:
    return _Edit(tokens.all[index].start, tokens.all[index].end, text)


def _before(tokens: Tokens, index: int, text: str) -> _Edit:
    return _Edit(tokens.all[index].start, tokens.all[index].start, text)


def _launch(tokens: Tokens, opening: int) -> Iterator[_Edit]:
    closing = tokens.find((">>>", ";"), opening)
    if tokens[closing] != ">>>":
        return
    first = tokens.start_of_name(opening - 1)
    name = tokens[tokens.find(("<", "<<<"), first) - 1]
    yield _before(tokens, first, f"{_RUNTIME}::launcher([](auto... given_) {{ ")
    yield _replace(tokens, opening, f'(given_...); }}, "{name}", ')
    yield _replace(tokens, closing, ")")


def _loop(tokens: Tokens, keyword: int) -> Iterator[_Edit]:
    closing = tokens.partner[keyword + 1]
    may_wait = tokens[keyword] == "while" or tokens[closing - 1] == ";"
    body = range(closing + 1, _end_of_statement(tokens, closing + 1))
    ends_do = tokens[keyword] == "while" and tokens[closing + 1] == ";"
    if ends_do and tokens[(opening := tokens.partner.get(keyword - 1, 0)) - 1] == "do":
        body = range(opening, keyword)
    simple, divisions = _scalar_work(tokens, body)
    call = f"{_RUNTIME}::iterate({simple}, {divisions}, {str(may_wait).lower()})"
    if ends_do:
        yield _replace(tokens, keyword + 1, "((")
        yield _replace(tokens, closing, f") && {call})")
    else:
        yield _replace(tokens, closing, f") if (!{call}) {{}} else ")


def _end_of_statement(tokens: Tokens, start: int) -> int:
    """Of a block, or of the first statement that is not one of control."""
    return tokens.after(tokens.find(("{", ";"), start))


def _scalar_work(tokens: Tokens, body: range) -> tuple[int, int]:
    """The simple ops and the divisions in its text. Inner loops count for themselves."""
    simple = divisions = 0
    index = body.start
    while index < body.stop:
        text = tokens[index]
        if text in _LOOPS:
            index = _end_of_statement(tokens, index)
            continue
        if text in _DIVISIONS and not _is_constant(tokens[index + 1]):
            divisions += 1
        elif text in _DIVISIONS or text in _UNARY or _is_binary(tokens, index):
            simple += 1
        index += 1
    return simple, divisions


def _is_constant(text: str) -> bool:
    return text[:1].isdigit() or text.isupper() or text == "sizeof"


def _is_binary(tokens: Tokens, index: int) -> bool:
    if tokens[index] not in _BINARY or tokens[index + 1] in (")", ">", ","):
        return False
    before, token = tokens.all[index - 1 : index + 1]
    # The brackets of templates, and the stars of pointers, touch what is before them.
    touches = before.end == token.start and token.text in ("<", ">", ">>", "*", "&")
    return not touches and (before.text[-1].isalnum() or before.text[-1] in "_)]")
