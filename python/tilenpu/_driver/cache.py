"""The disk cache of compiled programs. Losing it, or any part of it, costs only time."""

import hashlib
import os
import tempfile
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from tilenpu._driver import plugins


def fingerprint() -> str:
    """A hash of our sources and those of plugins, so that no other version's output is reused."""
    return _own_fingerprint() + plugins.fingerprint()


@cache
def _own_fingerprint() -> str:
    dialects = find_spec("tilenpu_dialects")
    assert dialects is not None
    return digest_of_sources(Path(__file__).parents[1], Path(dialects.origin or "").parent)


def digest_of_sources(*packages: Path) -> str:
    """A hash of the names and contents of the Python files in these folders, at any depth."""
    digest = hashlib.sha256()
    for package in packages:
        for folder, nested, files in os.walk(package):
            nested[:] = sorted(set(nested) - {"__pycache__"})
            for name in sorted(name for name in files if name.endswith(".py")):
                with open(os.path.join(folder, name), "rb", buffering=0) as file:
                    digest.update(name.encode() + file.read())
    return digest.hexdigest()


def key_for(*inputs: object) -> str:
    """The name of the entry for these inputs, which their `repr` must describe in full."""
    return hashlib.sha256(repr((fingerprint(), inputs)).encode()).hexdigest()


def read(key: str) -> bytes | None:
    try:
        return (cache_folder() / key).read_bytes()
    except OSError:
        return None


def write(key: str, data: bytes) -> None:
    """Stores an entry whole or not at all, whatever other processes do meanwhile."""
    folder = cache_folder()
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            draft = Path(scratch, key)
            draft.write_bytes(data)
            draft.replace(folder / key)


def cache_folder() -> Path:
    if chosen := os.environ.get("TILENPU_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "tilenpu")
