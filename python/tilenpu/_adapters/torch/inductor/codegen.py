"""Our part of Inductor's code generation, which a compilation for the CPU never meets."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

from torch import fx
from torch._inductor.codegen import common
from torch._inductor.codegen.triton import TritonKernel, TritonScheduling
from torch._inductor.codegen.wrapper import PythonWrapperCodegen, SubgraphPythonWrapperCodegen

from tilenpu._adapters.torch.inductor import kernels
from tilenpu._importers.fx_lines import lines_of

_PYTHON_NOISE = re.compile(r"^L\['\w+'\]\.?|_modules\['|'\]")
_is_ours: ContextVar[bool] = ContextVar("tilenpu.inductor", default=False)


@contextmanager
def ours() -> Iterator[None]:
    _register()
    token = _is_ours.set(True)
    try:
        yield
    finally:
        _is_ours.reset(token)


@cache
def _register() -> None:
    common.init_backend_registration()
    stock = common.device_codegens["cpu"]
    scheduling, wrapper = stock.scheduling, stock.wrapper_codegen

    class Either(wrapper):  # type: ignore[misc,valid-type]
        @staticmethod
        def create(is_subgraph: bool, *others: Any) -> Any:
            if not _is_ours.get():
                return wrapper.create(is_subgraph, *others)
            return _SubgraphWrapper(*others) if is_subgraph else _Wrapper()

    stock.scheduling = lambda *args: (_Scheduling if _is_ours.get() else scheduling)(*args)
    stock.wrapper_codegen = Either


class _Kernel(TritonKernel):
    def reduction(self, *args: Any) -> Any:
        """Inductor forgets that a result has spare lanes, and would use those as indices too."""
        results = super().reduction(*args)
        masks = [f"{tree.prefix}mask" for tree in self.range_trees if not tree.is_reduction]
        for result in results if isinstance(results, tuple) else (results,):
            result.mask_vars.update(masks)
        return results


class _Scheduling(TritonScheduling):
    kernel_type = _Kernel
    # A kernel for a whole list of tensors would be compiled again for each model.
    backend_features = TritonScheduling.backend_features - {
        common.BackendFeature.FOREACH,
        common.BackendFeature.TRITON_TEMPLATES,
    }

    @classmethod
    def create_tiling(cls, kept: Sequence[Any], reduced: Sequence[Any]) -> Any:
        """Inductor may propose three reduced axes, but has names for only two."""
        if len(reduced) > 2:
            reduced = [math.prod(reduced[:-1]), reduced[-1]]
        return super().create_tiling(kept, reduced)


class _NamesOrigins(PythonWrapperCodegen):
    def enter_context(self, node: fx.Node) -> None:
        super().enter_context(node)
        stack = node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack") or {}
        module = next((_PYTHON_NOISE.sub("", path) for path, _ in reversed(stack.values())), "")
        self.writeline(f"async_compile.enter{str(node.target), module, lines_of(node)!r}")


class _Wrapper(_NamesOrigins):
    def write_header(self) -> None:
        super().write_header()
        self.header.writeline(f"import {kernels.__name__} as async_compile")

    def add_benchmark_harness(self, output: Any) -> None:
        """It would time the simulator."""

    def write_async_compile_wait(self) -> None:
        """Kernels are compiled when they are launched: only then is the chip known."""


class _SubgraphWrapper(_NamesOrigins, SubgraphPythonWrapperCodegen):
    pass
