"""The disk cache of compiled programs. Losing it, or any part of it, costs only time."""

import hashlib
import os
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path


@cache
def fingerprint() -> str:
    """A hash of the compiler's own sources, so that no other version's output is reused."""
    from importlib.util import find_spec

    digest = hashlib.sha256()
    for package in ("tilenpu", "tilenpu_dialects"):
        spec = find_spec(package)
        assert spec is not None
        for root in spec.submodule_search_locations or ():
            for path in sorted(Path(root).rglob("*.py")):
                digest.update(path.relative_to(root).as_posix().encode() + path.read_bytes())
    return digest.hexdigest()


def key_for(*inputs: object) -> str:
    """The name of the entry for these inputs, which their `repr` must describe in full."""
    return hashlib.sha256(repr((fingerprint(), inputs)).encode()).hexdigest()


def read(key: str) -> bytes | None:
    try:
        return (_folder() / key).read_bytes()
    except OSError:
        return None


def write(key: str, data: bytes) -> None:
    """Stores an entry whole or not at all, whatever other processes do meanwhile."""
    folder = _folder()
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            draft = Path(scratch, key)
            draft.write_bytes(data)
            draft.replace(folder / key)


def _folder() -> Path:
    if chosen := os.environ.get("TILENPU_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "tilenpu")
