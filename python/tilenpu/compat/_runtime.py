"""The calls that `torch.npu` and `torch.cuda` have in common, for one synchronous device."""

from collections import defaultdict
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Self

import torch

from tilenpu._adapters.patches import patch
from tilenpu._adapters.triton import timing
from tilenpu._simulator import current_device
from tilenpu._targets import Target
from tilenpu.compat._generators import DEFAULT

_HBM_BYTES = 64 << 30


def chip() -> Target:
    """The chip that a launch would run on now."""
    return current_device().target


@dataclass(frozen=True)
class DeviceProperties:
    name: str
    cube_core_num: int
    vector_core_num: int
    multi_processor_count: int
    total_memory: int = _HBM_BYTES
    # For code written for CUDA: the last generation without TMA or warp specialisation.
    major: int = 8
    minor: int = 0


def get_device_properties(device: object = None) -> DeviceProperties:
    target = chip()
    return DeviceProperties(
        target.base, target.cube_cores, target.vector_cores, target.vector_cores
    )


def _already_done(*args: Any, **kwargs: Any) -> None:
    """Work is finished when a call returns, and memory is not cached: nothing is left to do."""


def _same_device(choice: object) -> AbstractContextManager[None]:
    return nullcontext()


class Event(timing.Event):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def query(self) -> bool:
        return True

    synchronize = wait = _already_done


class Stream(torch.Stream):
    """Every stream is the host's own order."""

    npu_stream = cuda_stream = 0

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        kind = int(torch._C._autograd.DeviceType.PrivateUse1)
        stream: Self = super().__new__(cls, stream_id=0, device_index=0, device_type=kind)
        return stream

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record()
        return event

    def query(self) -> bool:
        return True

    __init__ = synchronize = wait_event = wait_stream = _already_done


_DEFAULT_STREAM = Stream()

CALLS: dict[str, Any] = {
    "Event": Event,
    "Stream": Stream,
    "current_device": lambda: 0,
    "current_stream": lambda device=None: _DEFAULT_STREAM,
    "default_stream": lambda device=None: _DEFAULT_STREAM,
    "device": _same_device,
    "device_of": _same_device,
    "device_count": lambda: 1,
    "empty_cache": _already_done,
    "get_device_name": lambda device=None: chip().name,
    "get_device_properties": get_device_properties,
    "get_rng_state": lambda device=None: DEFAULT.get_state(),
    "init": _already_done,
    "initial_seed": DEFAULT.initial_seed,
    "ipc_collect": _already_done,
    "is_available": lambda: True,
    "is_bf16_supported": lambda including_emulation=True: True,
    "is_current_stream_capturing": lambda: False,
    "is_initialized": lambda: True,
    "manual_seed": DEFAULT.manual_seed,
    "manual_seed_all": DEFAULT.manual_seed,
    "mem_get_info": lambda device=None: (_HBM_BYTES, _HBM_BYTES),
    "reset_accumulated_memory_stats": _already_done,
    "reset_max_memory_allocated": _already_done,
    "seed": DEFAULT.seed,
    "seed_all": DEFAULT.seed,
    "get_rng_state_all": lambda: [DEFAULT.get_state()],
    "set_rng_state_all": lambda states: DEFAULT.set_state(*states),
    "reset_peak_memory_stats": _already_done,
    "set_device": _already_done,
    "set_rng_state": lambda state, device=None: DEFAULT.set_state(state),
    "set_stream": _already_done,
    "stream": _same_device,
    "synchronize": _already_done,
    # There is no caching allocator to hold anything.
    "max_memory_allocated": lambda device=None: 0,
    "max_memory_reserved": lambda device=None: 0,
    "memory_allocated": lambda device=None: 0,
    "memory_reserved": lambda device=None: 0,
    "memory_stats": lambda device=None: defaultdict(int),
    # What torch itself, and the wrappers that compilers generate, ask of a device's module.
    "_DeviceGuard": _same_device,
    "_exchange_device": lambda index: 0,
    "_lazy_init": _already_done,
    "_maybe_exchange_device": lambda index: 0,
    "_is_in_bad_fork": lambda: False,
    "get_amp_supported_dtype": lambda: [torch.float16, torch.bfloat16],
}
MEMBERS = CALLS | {"default_generators": (DEFAULT,)}

_OF_ANY_ACCELERATOR = """
    empty_cache max_memory_allocated max_memory_reserved memory_allocated memory_reserved
    memory_stats reset_accumulated_memory_stats reset_peak_memory_stats synchronize
"""


def raw_stream(device: object = None) -> int:
    return 0


def distinct(member: Any) -> Any:
    """Dynamo has a rule for each name, and refuses one function under two."""
    if isinstance(member, type) or not callable(member):
        return member
    return lambda *args, **kwargs: member(*args, **kwargs)


def answer_as_accelerator(module: ModuleType) -> None:
    for name in _OF_ANY_ACCELERATOR.split():
        patch(f"torch:accelerator.{name}", distinct(getattr(module, name)))
