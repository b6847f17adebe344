"""What a process group is to us: some ranks of the node, and a name."""

import weakref
from typing import Any, NamedTuple

import torch
import torch.distributed as dist

from tilenpu._simulator.node.members import current_member
from tilenpu.compat import _numbering
from tilenpu.compat._distributed import rendezvous
from tilenpu.compat._tensors import DEVICE_TYPE

_MARK = int.from_bytes(b"hccl")
"""Tells our backends from those of a group that is really fake."""

_foreign_worlds: weakref.WeakSet[Any] = weakref.WeakSet()
"""Default groups of another backend, for whose subgroups this process has joined a node."""


class Group(NamedTuple):
    ranks: list[int]
    name: str

    @property
    def me(self) -> int:
        return self.ranks.index(current_member("hccl").rank)

    def agree(self, call: str) -> None:
        """The collectives would not tell apart two groups that have the same ranks."""
        current_member(call).agree(self.label(call), ranks=self.ranks)

    def label(self, call_or_tag: Any) -> Any:
        is_default = self.name == "0"
        return call_or_tag if is_default else f"{call_or_tag} in the group '{self.name}'"


def new_backend(given: Any) -> Any:
    size, timeout = given.group_size, given.timeout
    if not (ranks := list(given.global_ranks_in_group)):
        ranks = list(range(size))
        rendezvous.join(given.store, given.group_rank, size, ranks, timeout)
    elif not group_of(world := dist.group.WORLD) and world not in _foreign_worlds:
        rendezvous.join(world.get_group_store(), world.rank(), world.size(), ranks, timeout)
        _foreign_worlds.add(world)
    elif world in _foreign_worlds:
        rendezvous.meet(world.get_group_store(), ranks, timeout)
    _numbering.note_devices(current_member("hccl").ranks)
    recorder = torch._C._distributed_c10d.FakeProcessGroup
    options = recorder.Options()
    options.fake_option, options.error_on_collective = _MARK, True
    options.global_ranks_in_group, options.group_name = ranks, given.group_id
    options._timeout = timeout
    return recorder._create_internal(given.group_rank, size, options)


def group_of(process_group: Any) -> Group | None:
    """None if hccl does not serve it."""
    if (device := torch.device(DEVICE_TYPE)) not in process_group._device_types:
        return None
    if not is_ours(backend := process_group._get_backend(device)):
        return None
    return Group(backend.options.global_ranks_in_group, backend.options.group_name)


def is_ours(backend: Any) -> bool:
    return getattr(getattr(backend, "options", None), "fake_option", None) == _MARK


def name_of(backend: Any, rankid: int, init_comm: bool = True) -> str:
    """The name by which torch_npu's operators take a group."""
    return "hccl:" + ",".join(map(str, backend.options.global_ranks_in_group))
