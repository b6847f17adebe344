"""Custom assembly for dialects defined in Python, which MLIR itself reads and prints only in
generic form. Call these inside `tilenpu_dialects.context()`."""

from tilenpu_dialects.syntax.parsing import ParseError, parse
from tilenpu_dialects.syntax.printing import print_op, show, without_locations

__all__ = ["ParseError", "parse", "print_op", "show", "without_locations"]
