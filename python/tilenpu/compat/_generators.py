"""Generators of the device. Their state is a seed and an offset, which Philox kernels read.

torch's own operators draw from a generator of the CPU, whose state is far larger. So the offset
moves whenever that state has, and each state is remembered by the offset that stands for it.
"""

import zlib
from typing import Any, Self

import torch

from tilenpu._adapters.patches import patch

_Stock: Any = torch.Generator
_STATE_BYTES = 16
_MOST_REMEMBERED = 4096

_streams: dict[tuple[int, int], torch.Tensor] = {}
"""The CPU generator's state for each seed and offset that was handed out, the latest last."""


class DeviceGenerator(_Stock):
    stream: Any
    """What torch's operators draw from."""

    def __new__(cls, stream: Any = None) -> Self:
        self: Self = super().__new__(cls)
        self.stream = self if stream is None else stream
        self._rest_at(0)
        return self

    def __init__(self, stream: Any = None) -> None:
        pass

    def manual_seed(self, seed: int) -> Self:
        _Stock.manual_seed(self.stream, seed)
        self._rest_at(0)
        return self

    def seed(self) -> int:
        return self.manual_seed(_Stock.seed(self.stream)).initial_seed()

    def initial_seed(self) -> int:
        return int(_Stock.initial_seed(self.stream))

    def get_offset(self) -> int:
        if not torch.equal(now := _Stock.get_state(self.stream), self._seen):
            # By an amount of its own, as two histories may reach different states from one offset.
            self._rest_at(self._offset + 4 + (zlib.crc32(now.numpy()) & 0x3FFFFFC))
        return self._offset

    def set_offset(self, offset: int) -> None:
        if (known := _streams.get((self.initial_seed(), offset))) is not None:
            _Stock.set_state(self.stream, known)
        elif _is_distributed() and offset != self.get_offset():
            # DTensor gives each shard and each op an offset, at which it expects other numbers.
            _Stock.set_state(self.stream, _state_for(self.initial_seed(), offset))
        self._rest_at(offset)

    def get_state(self) -> torch.Tensor:
        key = self.initial_seed(), self.get_offset()
        _streams.pop(key, None)
        _streams[key] = self._seen
        if len(_streams) > _MOST_REMEMBERED:
            del _streams[next(iter(_streams))]
        return torch.tensor(key, dtype=torch.uint64, device="cpu").view(torch.uint8)

    def set_state(self, state: torch.Tensor) -> Self:
        if state.nbytes != _STATE_BYTES:  # the CPU's own
            _Stock.set_state(self.stream, state)
            return self
        seed, offset = state.cpu().contiguous().view(torch.uint64).tolist()
        if seed != self.initial_seed():
            self.manual_seed(seed)
        self.set_offset(offset)
        return self

    def _rest_at(self, offset: int) -> None:
        self._offset: int = offset
        self._seen = _Stock.get_state(self.stream)


def _is_distributed() -> bool:
    return bool(torch.distributed.is_available() and torch.distributed.is_initialized())


def _state_for(seed: int, offset: int) -> torch.Tensor:
    """One of the CPU's generator, which goes on reporting that seed from its first bytes."""
    mixed = zlib.crc32(f"{seed} {offset}".encode()) if offset else seed
    state = _Stock().manual_seed(mixed).get_state()
    state[:8] = _Stock().manual_seed(seed).get_state()[:8]
    return state


DEFAULT = DeviceGenerator(torch.default_generator)


def is_default(value: object) -> bool:
    """An operator is given another Python object for the same generator."""
    return isinstance(value, _Stock) and value._cdata == DEFAULT._cdata


def install() -> None:
    class AnyGenerator(type):
        def __call__(cls, device: Any = "cpu") -> Any:
            return _Stock() if str(device).startswith("cpu") else DeviceGenerator()

        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, _Stock)

    patch("torch:Generator", AnyGenerator("Generator", (), {"__module__": "torch"}))
