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
    """Compiles a graph that Dynamo captured. `mode` tunes Inductor, and changes nothing here."""
    from tilenpu._adapters.torch.compiler import compile_graph

    return compile_graph(graph, example_inputs, options or {})
