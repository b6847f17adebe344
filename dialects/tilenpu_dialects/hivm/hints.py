"""Attributes with which the vendor's passes advise one another. Nothing here acts on them."""

import re

from tilenpu_dialects.hivm.attributes import HIVM
from tilenpu_dialects.mlir import ir

HIVM.keywords("align_kind", "AlignKind", "align unaligned unknown")
HIVM.keywords("axis_kind", "AxisKind", "first middle last")
HIVM.keywords(
    "iterator_type",
    "IteratorType",
    """parallel broadcast transpose reduction interleave deinterleave inverse pad concat gather
    cumulative opaque""",
)
HIVM.keywords("padding_option", "PaddingOption", "zero nan")
HIVM.keywords("sub_block", "SubBlockMapping", "x")
HIVM.keywords("tcore_type_marker", "CoreTypeMarker", "CUBE VECTOR CUBE_OR_VECTOR CUBE_AND_VECTOR")


class _VerbatimAttr(HIVM.Attribute):  # type: ignore[misc, name-defined]
    """Its parameters are kept as they are written."""

    spelling: ir.StringAttr

    @staticmethod
    def grammar() -> tuple[str, str]:
        """A pattern that the parameters match, and its description."""
        raise NotImplementedError

    @classmethod
    def lengthen(cls, body: str) -> str:
        # The keywords of nested attributes arrive in quotes.
        spelling = " ".join(body.replace('"', "").split())
        pattern, description = cls.grammar()
        if not re.fullmatch(pattern, spelling, re.ASCII):
            raise ValueError(f"expected {description}")
        return f'"{spelling}"'

    @staticmethod
    def shorten(body: str) -> str:
        return body.strip('"')


class DataLayoutAttr(_VerbatimAttr, name="data_layout"):  # type: ignore[call-arg]
    """A layout and its options: `#hivm.data_layout<dotA_ND, transpose = true>`."""

    @staticmethod
    def grammar() -> tuple[str, str]:
        return r"\w+( ?,[\w =,:<>\[\]-]+)?", "a layout"


class BlockMappingAttr(_VerbatimAttr, name="block"):  # type: ignore[call-arg]
    """Marks a loop whose iterations are blocks: `#hivm.block`, or `#hivm.block<linear_dim = 0>`."""

    @staticmethod
    def grammar() -> tuple[str, str]:
        return r"(linear_dim ?= ?\d+)?", "'linear_dim = N' or nothing"


class TightlyCoupledBufferAttr(_VerbatimAttr, name="tightly_coupled_buffer"):  # type: ignore[call-arg]
    """Numbers a buffer that the cube and vector cores share: `#hivm.tightly_coupled_buffer<0>`."""

    @staticmethod
    def grammar() -> tuple[str, str]:
        return r"\d+", "a number"


class SyncEventSlotAttr(_VerbatimAttr, name="sync_event_slot"):  # type: ignore[call-arg]
    """A flag that a `custom_macro` uses, with its pipes, what it does and its event:
    `#hivm.sync_event_slot<#hivm.pipe<PIPE_M>, #hivm.pipe<PIPE_V>, set, <EVENT_ID1>>`."""

    @staticmethod
    def grammar() -> tuple[str, str]:
        pipes = r"#hivm\.pipe<\w+>, ?#hivm\.pipe<\w+>(, ?(wait|set|internal))?"
        event = r"(, ?(#hivm\.event)?<EVENT_ID[0-7]>)?"
        return f"(internal|{pipes}){event}", "'internal' or two pipes"
