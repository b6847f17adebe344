"""An op that neither Inductor nor the library has goes through linalg, or else to the host."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import torch
from torch.fx.experimental.proxy_tensor import make_fx

from tilenpu._adapters.torch.placement import ADVICE, place
from tilenpu._adapters.torch.settings import Settings
from tilenpu._adapters.torch.signatures import Signature, written_by
from tilenpu._compile.options import Options
from tilenpu._importers.fx_decompositions import decompositions
from tilenpu._simulator import current_origin, current_target
from tilenpu._support.diagnostics import Diagnostic, note
from tilenpu._support.errors import CompileError, InternalError, UnsupportedError
from tilenpu._targets import Target


def run(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any], settings: Settings) -> Any:
    signature, tensors = Signature.of(args, kwargs)
    compiled = _compile(op, signature, current_target(), settings.options)
    if isinstance(compiled, str):
        refuse_or_warn(op, compiled, settings)
        return op(*args, **kwargs)
    results = compiled(*tensors)
    if not (written := written_by(op, args, kwargs)):
        return results
    for tensor, result in zip(written, results, strict=True):
        tensor.copy_(result)
    return written[0] if len(written) == 1 else tuple(written)


def refuse_or_warn(op: Any, reason: str, settings: Settings) -> None:
    trace = origin.trace if (origin := current_origin()) else ()
    if not settings.host_fallback:
        notes = note(None, reason), note(None, ADVICE)
        raise UnsupportedError(f"'{op}' cannot be compiled", trace, notes)
    message = f"'{op}' runs on the host, since it cannot be compiled: {reason}"
    warnings.warn(str(Diagnostic("warning", message, trace[:1])), RuntimeWarning, stacklevel=1)


@lru_cache(maxsize=1024)
def _compile(
    op: Any, signature: Signature, target: Target, options: Options
) -> Callable[..., Any] | str:
    """A function of the op's tensors, or why there is none."""

    def call(*tensors: torch.Tensor) -> Any:
        operands = map(torch.clone, tensors) if op._schema.is_mutable else tensors
        args, kwargs = signature.arguments(operands)
        results = op(*args, **kwargs)
        return written_by(op, args, kwargs) or results

    examples = signature.examples()
    try:
        pure = torch.func.functionalize(call)
        with torch.overrides.enable_reentrant_dispatch():
            graph = make_fx(pure, decompositions(), tracing_mode="fake")(*examples)
    except RuntimeError:
        return "the device has no kernel for it"
    try:
        placed: Callable[..., Any] = place(graph, target, options, host_fallback=False)
    except InternalError:
        raise
    except CompileError as error:
        return error.notes[0].message if error.notes else error.message
    return placed
