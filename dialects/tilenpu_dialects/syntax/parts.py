"""Splits any op in generic form into its parts."""

from __future__ import annotations

from tilenpu_dialects.syntax.scanner import Scanner, Span


class Parts:
    """`(operands) <{properties}> (regions) {attributes} : signature`, which follow the name."""

    def __init__(self, scanner: Scanner) -> None:
        self.scanner = scanner
        self.operands = scanner.items("(")
        # The properties, then the attributes.
        self.entries: list[Span] = []
        if scanner.accept("<"):
            self.entries += scanner.items("{")
            scanner.expect(">")
        self.regions = scanner.items("(") if scanner.peek("(") else []
        self.entries += scanner.items("{") if scanner.peek("{") else []
        scanner.expect(":")
        start = scanner.next_start()
        self.inputs, self.outputs = scanner.function_type()
        self.signature = Span(start, scanner.position)
