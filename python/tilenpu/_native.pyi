"""The simulator's core, which is built from lib/."""

import enum
from collections.abc import Sequence
from typing import TypeAlias

from tilenpu._errors import FaultKind

DYNAMIC: int
ANY_REGION: int
NO_PROGRAM: int

Type = enum.IntEnum("Type", "I1 I8 I16 I32 I64 U8 U16 U32 U64 F16 BF16 F32 F64")
Space = enum.IntEnum("Space", "UB L1 L0C GM IMMEDIATE")
Pipe = enum.IntEnum("Pipe", "S V M MTE1 MTE2 MTE3 FIX ALL")
Role = enum.IntEnum("Role", "READ WRITE UPDATE SCRATCH ATOMIC POLL")
RegionKind = enum.IntEnum("RegionKind", "ARRAY READ_ONLY WORKSPACE ADDRESS")

_Note: TypeAlias = tuple[int | None, str]
_Fault: TypeAlias = tuple[FaultKind, str, int | None, str, int, list[_Note]]

def entry_points() -> dict[str, int]: ...
def use_sgemm(address: int, /) -> None: ...

class Chip:
    def __init__(
        self,
        cube_cores: int,
        vector_cores: int,
        sizes: Sequence[int],
        alignments: Sequence[int],
        event_ids: int,
        cross_core_ids: int,
        cross_core_limit: int,
        vector_pipe_is_ordered: bool,
    ) -> None: ...

class Kernel:
    def add_site(
        self,
        name: str,
        operation: str,
        pipe: Pipe,
        operands: Sequence[tuple[Role, Type, Space, Sequence[int]]],
        parameters: Sequence[int],
        text: str,
        /,
    ) -> int: ...
    def set_code(self, cube: int, vector: int, sub_blocks: int, folded: bool, /) -> None: ...
    def launch(
        self,
        chip: Chip,
        grid: Sequence[int],
        blocks: int,
        arguments: Sequence[int],
        regions: Sequence[tuple[str, int, int, int, RegionKind]],
        check: bool,
        threads: int,
        printed: list[str],
        /,
    ) -> _Fault | None: ...
