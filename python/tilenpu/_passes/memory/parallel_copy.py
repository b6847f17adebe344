"""Orders copies that are meant to happen at once."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from enum import Enum, auto
from typing import TypeVar

_Buffer = TypeVar("_Buffer", bound=Hashable)


class Move(Enum):
    COPY = auto()
    """Copy into the buffer what is meant for it."""
    STAGE = auto()
    """Save what is meant for the buffer in a temporary, and later copy it from there."""


def sequence(sources: Mapping[_Buffer, _Buffer]) -> Iterator[tuple[Move, _Buffer]]:
    """Moves that give each buffer the old contents of its source. Only a cycle needs staging."""
    unread = dict(sources)
    readers = Counter(sources.values())
    ready = [target for target in reversed(unread) if not readers[target]]
    while unread or ready:
        move, target = (Move.COPY, ready.pop()) if ready else (Move.STAGE, next(iter(unread)))
        yield move, target
        if target in unread:
            source = unread.pop(target)
            readers[source] -= 1
            if not readers[source] and source in sources:
                ready.append(source)
