"""How processes that share one of torch's stores come to share a node."""

import json
import multiprocessing.util
import os
import socket
import time
from datetime import timedelta
from pathlib import Path
from typing import Any

from tilenpu._native import MAX_RANKS
from tilenpu._simulator.node.members import current_member, join_as_process, leave_as_process
from tilenpu._simulator.node.segment import Segment
from tilenpu._support.errors import Error, UnsupportedError

_GREETINGS = "greetings"


def join(store: Any, rank: int, size: int, ranks: list[int], timeout: timedelta) -> None:
    """Makes this process a rank of a new node, and waits for `ranks` to join it too."""
    if size > MAX_RANKS:
        raise UnsupportedError(f"hccl simulates one node of at most {MAX_RANKS} chips, not {size}")
    # A store may outlive a world, and still hold its keys.
    attempt = f"tilenpu/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}"
    key = f"{attempt}/{store.add(f'{attempt}/worlds of rank {rank}', 1)}"
    segment = Segment(size)
    own = {"rank": rank, "size": size, "host": socket.gethostname(), "system": _system()}
    own |= {"path": segment.path, "file": _identity(segment.path)}
    first = json.loads(store.compare_set(key, "", json.dumps(own)))
    try:
        member = join_as_process(segment if first == own else _segment_of(first, own), rank)
    except (Error, ValueError) as error:
        store.set(f"{key}/refusal", str(error))
        raise Error(str(error)) from None
    member.library["key of refusal"] = f"{key}/refusal"
    # A child that `multiprocessing` has forked ends without `atexit`.
    multiprocessing.util.Finalize(None, leave_as_process, exitpriority=0)
    meet(store, ranks, timeout)


def meet(store: Any, ranks: list[int], timeout: timedelta) -> None:
    """Nothing shows whether a rank that has yet to join is alive, so this wait has a limit."""
    member, call = current_member("hccl"), "the start of hccl"
    refusal = member.library["key of refusal"]
    deadline = time.monotonic() + timeout.total_seconds()

    def poll() -> bool | None:
        if not (late := [rank for rank in ranks if not member.has_message(rank, _GREETINGS)]):
            return True
        if store.check([refusal]):
            raise Error(store.get(refusal).decode())
        if time.monotonic() > deadline:
            raise Error(f"the ranks {late} have not come to {call} within {timeout}")
        return None

    for rank in ranks:
        member.post(rank, _GREETINGS, None)
    member.actor.wait_for(poll, lambda: f"waits in {call}")
    for rank in ranks:
        member.receive(rank, _GREETINGS, call)


def _segment_of(first: dict[str, Any], own: dict[str, Any]) -> Segment:
    one, other = (f"rank {each['rank']}" for each in (first, own))
    if first["system"] != own["system"]:
        places = f"{one} is on '{first['host']}' and {other} on '{own['host']}'"
        raise Error(f"hccl needs all ranks on one host and in one container, but {places}")
    if first["size"] != own["size"]:
        raise Error(f"{one} starts a world of {first['size']}, but {other} one of {own['size']}")
    if first["rank"] == own["rank"]:
        raise Error(f"another process is {one}")
    try:
        if _identity(first["path"]) == first["file"]:  # a process id may have been reused
            return Segment(own["size"], first["path"])
    except PermissionError:
        raise Error(f"{other} may not open the memory of {one}: they need one user") from None
    except OSError:
        pass
    raise Error(f"the process of {one} has ended before {other} could join it")


def _system() -> list[str]:
    """Equal for processes that see each other in /proc."""
    return [Path("/proc/sys/kernel/random/boot_id").read_text(), os.readlink("/proc/self/ns/pid")]


def _identity(path: str) -> list[int]:
    status = os.stat(path)
    return [status.st_dev, status.st_ino]
