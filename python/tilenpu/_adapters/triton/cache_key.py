"""Our kernels in Triton's cache: a cheaper key, and entries that are whole or absent."""

import hashlib
import json
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import triton
from triton.compiler import compiler
from triton.runtime.cache import FileCacheManager, get_cache_manager

from tilenpu._adapters import patches
from tilenpu._adapters.triton.launcher import load_program
from tilenpu._driver.cache import digest_of_sources
from tilenpu._support.errors import CompileError

_LONGEST_NAME = 150  # of Triton's files


@cache
def use_cheap_key(ours: type[Any]) -> None:
    """Triton's own hashes all 500 MB of libtriton, which delays a first launch by seconds."""
    if not patches.is_tested("triton"):
        return  # its key may have parts that this one lacks
    stock = compiler.get_cache_key

    def get_cache_key(src: Any, backend: Any, backend_options: Any, env_vars: Any) -> Any:
        if not isinstance(backend, ours):
            return stock(src, backend, backend_options, env_vars)
        parts = (
            src.hash(),
            backend.hash_for_code(),
            backend_options.hash(),
            sorted(env_vars.items()),
        )
        key = "-".join(map(str, (_triton_key(), *parts)))
        _drop_if_damaged(key, src.name)  # Triton is about to look it up
        return key

    patches.patch("triton.compiler.compiler:get_cache_key", get_cache_key)


def _drop_if_damaged(key: str, name: str) -> None:
    """Triton takes an entry for absent if the file that lists its parts is."""
    manager = get_cache_manager(hashlib.sha256(key.encode()).hexdigest())
    if not isinstance(manager, FileCacheManager):
        return
    metadata = f"{name[:_LONGEST_NAME]}.json"
    try:
        if parts := manager.get_group(metadata):
            _read_all([Path(part) for part in parts.values()])
    except (CompileError, OSError, ValueError, LookupError, TypeError, AttributeError):
        with suppress(OSError):
            Path(manager.cache_dir, f"__grp__{metadata}").unlink()


def _read_all(parts: list[Path]) -> None:
    by_kind = {part.suffix[1:]: part for part in parts}
    metadata = json.loads(by_kind.pop("json").read_text())
    program = load_program(by_kind.pop("program").read_bytes(), metadata["name"])
    texts = {kind: part.read_text() for kind, part in by_kind.items()}
    if texts["hivm"] != program.ir("hivm"):
        raise ValueError("the text is not the program's")


@cache
def _triton_key() -> str:
    """Knows the library by its size and its time of modification, as ccache knows a compiler."""
    package = Path(triton.__file__).parent
    sources = digest_of_sources(package / "compiler", package / "language", package / "runtime")
    library = Path(triton._C.libtriton.__file__).stat()
    return f"{triton.__version__}-{sources}-{library.st_size}-{library.st_mtime_ns}"
