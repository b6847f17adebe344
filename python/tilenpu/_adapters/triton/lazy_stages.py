"""`compiled.asm["ascendc"]`, which is emitted only if someone asks for it."""

from functools import cache
from typing import Any

from triton.compiler import compiler

from tilenpu._adapters import patches

_MISSING = "triton.compiler.compiler:AsmDict.__missing__"


@cache
def offer_ascend_c() -> None:
    if not patches.exists(_MISSING):
        return
    stock = compiler.AsmDict.__missing__

    def missing(stages: dict[str, Any], name: str) -> Any:
        if name != "ascendc" or not {"hivm", "program"} <= stages.keys():
            return stock(stages, name)
        from tilenpu._runtime.program import Program

        return stages.setdefault(name, Program.from_bytes(stages["program"]).ir(name))

    patches.patch(_MISSING, missing)
