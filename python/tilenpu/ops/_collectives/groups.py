"""The ranks that take part in a collective, and the symmetric memory that they lend it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from triton import cdiv

from tilenpu._simulator import current_target
from tilenpu._simulator.node.actors import current_actor
from tilenpu._simulator.node.members import SCRATCH_BYTES, current_member
from tilenpu._support.errors import UnsupportedError
from tilenpu.ops._checks import require
from tilenpu.ops._launch import launch

# Scratch memory has the collectives' signals and inboxes, and in its second half the messages.
_SIGNAL_BYTES = 4 << 20
MESSAGES_OFFSET = SCRATCH_BYTES // 2
_INBOX_BYTES = MESSAGES_OFFSET - _SIGNAL_BYTES
LAUNCH_BYTES = 256 << 20
"""What has more than this is moved by several launches."""

_LANE_BYTES = 32 << 10
_MOST_LANES = 8


class Group:
    """One rank's view of one call."""

    def __init__(self, op: str, ranks: Sequence[int] | None) -> None:
        self.op, self.member = op, current_member(op)
        self.actor = self.member.actor
        if current_actor() is not self.actor:
            raise UnsupportedError(f"{op} cannot run on a stream: call it from the rank itself")
        own, node = self.member.rank, range(self.member.ranks)
        self.ranks = list(node if ranks is None else ranks)
        are_known = all(type(rank) is int and rank in node for rank in self.ranks)
        are_valid = are_known and len(set(self.ranks)) == len(self.ranks)
        require(are_valid, op, f"{self.ranks} are not distinct ranks of a node of {len(node)}")
        require(own in self.ranks, op, f"rank {own} is not one of {self.ranks}")
        self.size, self.me = len(self.ranks), self.ranks.index(own)
        self.target = current_target()

    def require_position(self, name: str, position: object) -> None:
        is_valid = type(position) is int and 0 <= position < self.size
        require(is_valid, self.op, f"{name} is {position!r}, but the group has {self.size} ranks")

    def agree(self, arguments: str, content: Any = None) -> list[Any]:
        """Raises if any rank makes another call. Returns the `content` of each."""
        is_whole = self.ranks == list(range(self.member.ranks))
        call = f"{self.op}({arguments})" + ("" if is_whole else f" of ranks {self.ranks}")
        library = self.member.library
        own = [library.get("stamp", 0), self.target.name, content]
        stamps, chips, contents = zip(*self.member.agree(call, own, self.ranks), strict=True)
        require(len(set(chips)) == 1, self.op, f"the ranks have different chips: {list(chips)}")
        library["stamp"] = max(stamps)
        return list(contents)

    def lanes_for(self, size: int) -> int:
        """How many programs serve each peer, if that gets so many bytes."""
        most = min(self.target.vector_cores // self.size, _MOST_LANES)
        return int(max(min(cdiv(size, _LANE_BYTES), most), 1))

    def scratch(self, offset: int, count: int, dtype: torch.dtype) -> Tensor:
        memory = self.member.scratch(offset, max(count, 1) * dtype.itemsize)
        return torch.frombuffer(memory, dtype=dtype)

    def has_room(self, *shapes: tuple[int, torch.dtype]) -> bool:
        return sum(_rooms(shapes)) <= _INBOX_BYTES

    def inboxes(self, *shapes: tuple[int, torch.dtype]) -> list[Tensor]:
        """Of so many elements each. They hold nothing from one launch to the next."""
        rooms = _rooms(shapes)
        needs = f"it needs {sum(rooms) >> 20} MiB of symmetric memory, and has {_INBOX_BYTES >> 20}"
        require(self.has_room(*shapes), self.op, needs)
        offsets = (_SIGNAL_BYTES + sum(rooms[:k]) for k in range(len(rooms)))
        return [self.scratch(at, *shape) for at, shape in zip(offsets, shapes, strict=True)]

    def launch(
        self, kernel: Any, grid: tuple[int, ...], *args: Any, stamps: int = 1, **keywords: Any
    ) -> None:
        """Adds the arguments that `_kernels/links.py` needs. All ranks must have agreed."""
        stamp = self.member.library["stamp"] + 1
        self.member.library["stamp"] += stamps
        signals = self.scratch(0, _SIGNAL_BYTES // 4, torch.int32)
        packed = sum(rank << 3 * position for position, rank in enumerate(self.ranks))
        launch(kernel, grid, *args, signals, packed, self.me, stamp, **keywords)


def _rooms(shapes: Sequence[tuple[int, torch.dtype]]) -> list[int]:
    return [(count * dtype.itemsize // 512 + 1) * 512 for count, dtype in shapes]


class _NoGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, op: str, result: list[Tensor], *inputs: Tensor | None) -> Tensor:
        ctx.op = op
        return result[0]

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> None:
        raise UnsupportedError(f"{ctx.op} has no gradient: call it in an autograd.Function")


def without_gradient(group: Group, result: Tensor, *inputs: Tensor | None) -> Tensor:
    """A backward pass through the result raises, where it would otherwise leave out the inputs."""
    marked: Tensor = _NoGradient.apply(group.op, [result], *inputs)
    return marked


def chunks(count: int, bytes_each: int) -> list[tuple[int, int]]:
    """The start and the length of what each launch takes. There is always one."""
    most = max(LAUNCH_BYTES // max(bytes_each, 1), 1)
    return [(start, min(most, count - start)) for start in range(0, max(count, 1), most)]


def describe(x: Tensor) -> str:
    return f"{x.numel()} {name_of(x.dtype)}"


def name_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def flat(x: Tensor, apart_from: Tensor | None = None) -> Tensor:
    """Its elements in a row. That is a copy if it must be, or if it shares the other's storage."""
    dense = x.detach().resolve_conj().resolve_neg().contiguous()
    if apart_from is not None and _address_of(dense) == _address_of(apart_from):
        dense = dense.clone()
    return dense.as_strided((x.numel(),), (1,))


@contextmanager
def written(x: Tensor) -> Iterator[Tensor]:
    """As `flat`, and what is written there reaches `x`."""
    yield (row := flat(x))
    if _address_of(row) != _address_of(x):
        x.detach().copy_(row.view(x.shape))


def _address_of(x: Tensor) -> int:
    return int(x.untyped_storage().data_ptr())
