"""What Triton's frontend does for the debugger: `breakpoint()`, captures and idle assertions."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import triton
import triton.language as tl

from tilenpu._adapters.patches import patch

if TYPE_CHECKING:
    from tilenpu._debugger.stops import Place, Stop

KEY = "tilenpu"
"""Of the Hooks among a builder's `codegen_fns`. Another backend's builder has none."""

_LIBRARIES = (Path(triton.__file__).parent, Path(__file__).parents[2])


@dataclass
class Hooks:
    """For one run of the frontend. It makes stops only if it has a list for them."""

    has_breakpoints: bool = False
    has_idle_assertions: bool = False
    stops: list[Stop] | None = None
    places: Sequence[Place] = field(default_factory=tuple)


@cache
def install() -> None:
    from triton.compiler.code_generator import CodeGenerator
    from triton.language import semantic

    stock_assert = semantic.TritonSemantic.device_assert

    def device_assert(self: Any, *args: Any, **kwargs: Any) -> Any:
        hooks = getattr(self.builder, "codegen_fns", {}).get(KEY)
        if hooks and not self.builder.options.debug:
            hooks.has_idle_assertions = True
        return stock_assert(self, *args, **kwargs)

    @tl.core.builtin
    def breakpoint(_semantic: Any = None, _generator: Any = None) -> None:
        if not (hooks := _semantic.builder.codegen_fns.get(KEY)):
            raise NameError("breakpoint is not defined")
        hooks.has_breakpoints = True
        if hooks.stops is not None:
            _stop(_generator, _generator.begin_line + _generator.cur_node.lineno, hooks.stops)

    patch("triton.language.semantic:TritonSemantic.device_assert", device_assert)
    names = CodeGenerator.builtin_namespace | {"breakpoint": breakpoint}
    patch("triton.compiler.code_generator:CodeGenerator.builtin_namespace", names)


@cache
def install_captures() -> None:
    from triton.compiler.code_generator import CodeGenerator

    stock = CodeGenerator.visit_compound_statement

    def visit_statements(self: Any, statements: Any) -> None:
        hooks = self.builder.codegen_fns.get(KEY)
        if not (hooks and hooks.places and isinstance(statements, list)):
            stock(self, statements)
            return
        for statement in statements:
            returns = isinstance(statement, ast.Return)
            stock(self, [] if returns else [statement])
            for place in hooks.places:
                if _is_at(place, self, statement):
                    _stop(self, place.line, hooks.stops, place)
            if returns:
                stock(self, [statement])
                return

    name = "triton.compiler.code_generator:CodeGenerator.visit_compound_statement"
    patch(name, visit_statements)


def _is_at(place: Place, generator: Any, statement: ast.stmt) -> bool:
    """The line of a loop or a branch is its first."""
    last = statement.lineno if hasattr(statement, "body") else statement.end_lineno or 0
    if not statement.lineno <= place.line - generator.begin_line <= last:
        return False
    file = Path(generator.file_name)
    if place.file is None:
        return not any(map(file.is_relative_to, _LIBRARIES))
    return file.resolve() == Path(place.file).resolve() or file.match(place.file)


def _stop(generator: Any, line: int, stops: list[Stop], place: Place | None = None) -> None:
    from tilenpu._debugger.logs import probe_prefix
    from tilenpu._debugger.stops import Stop

    scope = generator.lscope
    tiles = {name: value for name, value in scope.items() if _is_tile(value)}
    shown = {name: tile for name, tile in tiles.items() if place is None or name == place.name}
    handles = [tile.handle for tile in shown.values()]
    generator.builder.create_print(probe_prefix(len(stops)), False, handles, [1] * len(handles))
    kinds = {name: _kind_of(tile.dtype) for name, tile in shown.items()}
    constants = {name: each.value for name, each in scope.items() if isinstance(each, tl.constexpr)}
    function = generator.jit_fn.__name__
    stops.append(
        Stop(generator.file_name, line, function, kinds, constants, place, frozenset(tiles))
    )


def _is_tile(value: Any) -> bool:
    """Or a scalar, but not the block pointer of an older Triton."""
    if not isinstance(value, tl.tensor) or value.type == tl.void:
        return False
    return not (value.dtype.is_ptr() and value.dtype.element_ty.is_block())


def _kind_of(dtype: Any) -> str:
    if dtype.is_ptr():
        bits = 64 if dtype.element_ty.is_ptr() else dtype.element_ty.primitive_bitwidth
        return f"pointer{max(bits // 8, 1)}"
    return "unsigned" if dtype.is_int_unsigned() and not dtype.is_bool() else "plain"
