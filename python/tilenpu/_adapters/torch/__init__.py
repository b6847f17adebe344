"""The backend of `torch.compile`. torch imports this module when it looks the name up."""

from collections.abc import Mapping, Sequence
from typing import Any


def backend(
    graph: Any,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Any:
    """Compiles a graph that Dynamo captured. `mode` tunes for a GPU, and changes nothing here."""
    from tilenpu._adapters.torch.settings import Settings

    settings = Settings.parse(options or {})
    if settings.through == "linalg":
        from tilenpu._adapters.torch.linalg import compile_graph
    else:
        from tilenpu._adapters.torch.inductor import compile_graph
    return compile_graph(graph, example_inputs, settings)
