"""Runs a function of tensors on the device from inside torch's dispatcher, where Dynamo cannot."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_flatten, tree_unflatten

from tilenpu._adapters.torch.inductor.kernels import at_callers_line
from tilenpu._adapters.torch.settings import Settings
from tilenpu._adapters.torch.signatures import Signature
from tilenpu.ops._launch import current_options


class CannotTrace(Exception):
    """The function has no graph for these arguments, which may be wrong ones."""


def fused(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Calls the function, compiled for these layouts and for the values of all but tensors."""
    with _as_at_top_level(), at_callers_line():
        signature, tensors = Signature.of(args, kwargs)
        return _compile(function, signature, repr(current_options()))(tensors)


@lru_cache(maxsize=4096)
def _compile(function: Callable[..., Any], signature: Signature, options: str) -> Any:
    from tilenpu._adapters.torch.inductor import compile_graph

    structures = []

    def flat(*tensors: torch.Tensor) -> Any:
        args, kwargs = signature.arguments(tensors)
        results, structure = tree_flatten(function(*args, **kwargs))
        structures.append(structure)
        return results

    examples = signature.examples()
    with torch._guards.tracing(None):
        with tracing():
            graph = make_fx(flat, tracing_mode="fake")(*examples)
        compiled = compile_graph(graph, examples, Settings.parse(current_options()))
    return lambda tensors: tree_unflatten(compiled(*tensors), structures[0])


@contextmanager
def tracing() -> Iterator[None]:
    """Around a call on fake tensors, whose failure torch would log at length."""
    log = logging.getLogger("torch._subclasses.fake_tensor")
    was_disabled, log.disabled = log.disabled, True
    try:
        yield
    except (RuntimeError, ValueError, IndexError, TypeError, AssertionError) as error:
        raise CannotTrace(str(error)) from error
    finally:
        log.disabled = was_disabled


def on_fakes(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Tensors without data, which are laid out like the function's results."""
    with _as_at_top_level(), tracing(), FakeTensorMode():
        signature, _ = Signature.of(args, kwargs)
        args, kwargs = signature.arguments(signature.examples())
        return function(*args, **kwargs)


@contextmanager
def _as_at_top_level() -> Iterator[None]:
    with (
        _disable_current_modes(),
        torch.inference_mode(False),
        torch.no_grad(),
        torch._C._ForceDispatchKeyGuard(*_initial_dispatch_keys()),
    ):
        yield


@cache
def _initial_dispatch_keys() -> tuple[Any, ...]:
    """Those that a new thread includes and excludes."""
    getters = torch._C._dispatch_tls_local_include_set, torch._C._dispatch_tls_local_exclude_set
    with ThreadPoolExecutor(1) as thread:
        return tuple(thread.submit(getter).result() for getter in getters)
