"""The `cuda` mode: the simulated NPU answers to the name `cuda`."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from tilenpu._adapters.patches import patch
from tilenpu.compat import _backend, _language, _older_triton, _runtime
from tilenpu.compat._tensors import DEVICE_TYPE, register_device

_CUDA = torch.device("cuda", 0)


def install() -> None:
    module = ModuleType(f"torch.{DEVICE_TYPE}")
    vars(module).update(_runtime.MEMBERS)
    register_device(module)
    for name, member in dict(_runtime.MEMBERS, get_device_capability=_capability).items():
        patch(f"torch:cuda.{name}", _runtime.distinct(member))
    _runtime.answer_as_accelerator(module)
    _serve_generated_wrappers()
    _older_triton.install()
    if not _older_triton.HAS_BLOCK_POINTERS:
        _language.install_accesses()
    _CudaNames().__enter__()
    _keep_names_in_backward()
    _rename_in_autocast()
    major, minor = _capability()
    _backend.activate(_CUDA, lambda: 10 * major + minor, ignored_options=frozenset())


def _serve_generated_wrappers() -> None:
    """Code that Inductor wrote for a GPU is often pasted into a repository."""

    def allocate(shape: Any, strides: Any, dtype: torch.dtype) -> torch.Tensor:
        return torch.empty_strided(shape, strides, dtype=dtype, device=DEVICE_TYPE)

    patch("torch._C:_cuda_getCurrentRawStream", _runtime.raw_stream)
    patch("torch._C:_dynamo.guards._empty_strided_cuda", allocate)


def _capability(device: object = None) -> tuple[int, int]:
    properties = _runtime.get_device_properties()
    return properties.major, properties.minor


class _CudaNames(TorchFunctionMode):
    """Translates the device's name on the way into torch and out of it.

    torch lets Python implement only a device that is not one of its own.
    """

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if func is torch.device:
            return func(*args, **kwargs)
        if func is torch.Tensor.cuda:
            return args[0].to(DEVICE_TYPE)
        if func == torch.Tensor.is_cuda.__get__:
            return args[0].device.type == DEVICE_TYPE
        result = func(*map(_rename, args), **{name: _rename(v) for name, v in kwargs.items()})
        return _CUDA if isinstance(result, torch.device) and result.type == DEVICE_TYPE else result


def _rename(value: Any) -> Any:
    if isinstance(value, str | torch.device) and str(value).partition(":")[0] == "cuda":
        return torch.device(DEVICE_TYPE, 0)
    return value


def _keep_names_in_backward() -> None:
    """torch suspends a mode inside each call, and `backward` calls the user's code."""
    run_backward = torch.autograd._engine_run_backward

    def run(*args: Any, **kwargs: Any) -> Any:
        with _CudaNames():
            return run_backward(*args, **kwargs)

    patch("torch.autograd:_engine_run_backward", run)


def _rename_in_autocast() -> None:
    stock = torch.autocast.__init__

    def start(self: Any, device_type: str, *args: Any, **kwargs: Any) -> None:
        stock(self, DEVICE_TYPE if device_type == "cuda" else device_type, *args, **kwargs)

    patch("torch:autocast.__init__", start)
