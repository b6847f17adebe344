"""The `options` of `torch.compile`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from tilenpu._compile.options import Options
from tilenpu._runtime.program import take_host_fallback
from tilenpu._support.errors import CompileError

_ROADS = ("inductor", "linalg")


@dataclass(frozen=True)
class Settings:
    through: str
    host_fallback: bool
    options: Options
    keywords: Mapping[str, Any]
    """The compiler's options, as they were given."""

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        keywords = dict(given)
        through, host_fallback = keywords.pop("through", None), take_host_fallback(keywords)
        if through not in (None, *_ROADS):
            raise CompileError(f"option 'through' must be 'inductor' or 'linalg', not {through!r}")
        options = Options.parse(keywords)
        through = through or ("linalg" if _edits_linalg(options) else "inductor")
        return cls(through, host_fallback, options, keywords)


def _edits_linalg(options: Options) -> bool:
    """Whether a pass is to be put beside one that only runs on that road."""
    if not options.edits:
        return False
    from tilenpu._frontends.graph import graph_to_tile

    names = {getattr(step, "name", step) for step in graph_to_tile()}
    return any(edit.anchor.partition("#")[0] in names for edit in options.edits)
