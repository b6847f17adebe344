"""What a call returns to wait on. Only a receive is unfinished when it returns."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.distributed as dist
from torch.utils._pytree import tree_leaves

from tilenpu import ops
from tilenpu.compat._distributed.groups import Group
from tilenpu.ops._collectives import messages

_Work: Any = dist.Work if dist.is_available() else object
_lock = threading.RLock()
_pending: list["Receive"] = []
"""In the order of their calls. This also keeps them alive, which torch does not."""


@contextmanager
def working() -> Iterator[None]:
    """A rank's threads take turns, and torch's modes are for the user's calls, not for ours."""
    with _lock, torch._C.DisableTorchFunction():
        yield


def finished(outputs: Any) -> Any:
    return torch._C._distributed_c10d._create_work_from_future(_future_of(outputs))


def finish_receives() -> None:
    while _pending:
        _pending[0].wait()


def _future_of(outputs: Any) -> Any:
    future = torch.futures.Future()
    future.set_result(tree_leaves(outputs))
    return future


class _Deferred(_Work):
    tensors: Any = ()

    def get_future(self) -> Any:
        self.wait()
        return _future_of(self.tensors)

    def result(self) -> Any:
        return self.get_future().value()

    def synchronize(self) -> None:
        self.wait()

    block_current_stream = synchronize


class Receive(_Deferred):
    """It happens when something asks for it, so that a rank may call `irecv` before `isend`."""

    def __init__(self, group: Group, x: torch.Tensor, peer: int | None, tag: int) -> None:
        super().__init__()
        self.group, self._x, self._peer, self._tag = group, x, peer, group.label(tag)
        self._error: Exception | None = None
        _pending.append(self)

    def wait(self, timeout: object = None) -> bool:
        self._advance(may_wait=True)
        if self._error:
            raise self._error
        return True

    def is_completed(self) -> bool:
        return self._advance(may_wait=False)

    def _source_rank(self) -> int | None:
        self.wait()
        return self._peer

    source_rank = _source_rank

    def _advance(self, may_wait: bool) -> bool:
        with working():
            if self not in _pending:
                return True
            earlier = _pending[: _pending.index(self)]
            if not all(each._advance(may_wait) for each in earlier if self._competes_with(each)):
                return False
            message = self._peer, self.group.ranks, self._tag
            if not (may_wait or messages.has_message(*message)):
                return False
            try:
                self._peer = ops.recv(self._x, *message)
            except Exception as error:
                self._error = error
            _pending.remove(self)
            return True

    def _competes_with(self, other: "Receive") -> bool:
        is_same_peer = self._peer == other._peer or None in (self._peer, other._peer)
        return is_same_peer and (self.group, self._tag) == (other.group, other._tag)


class Batch(_Deferred):
    """The receives that a group has open at the end of a coalesced block."""

    def __init__(self, group: Group) -> None:
        super().__init__()
        self._receives = [each for each in _pending if each.group == group]

    def wait(self, timeout: object = None) -> bool:
        return all(each.wait() for each in self._receives)

    def is_completed(self) -> bool:
        return all(each.is_completed() for each in self._receives)
