"""A cheaper name for the installed Triton, in the keys of our cached kernels."""

from functools import cache
from pathlib import Path
from typing import Any

import triton
from triton.compiler import compiler

from tilenpu._adapters import patches
from tilenpu._driver.cache import digest_of_sources


@cache
def use_cheap_key(ours: type[Any]) -> None:
    """Triton's own hashes all 500 MB of libtriton, which delays a first launch by seconds."""
    if not patches.is_tested("triton"):
        return  # its key may have parts that this one lacks
    stock = compiler.get_cache_key

    def get_cache_key(src: Any, backend: Any, backend_options: Any, env_vars: Any) -> Any:
        if not isinstance(backend, ours):
            return stock(src, backend, backend_options, env_vars)
        parts = src.hash(), backend.hash(), backend_options.hash(), sorted(env_vars.items())
        return "-".join(map(str, (_triton_key(), *parts)))

    patches.patch("triton.compiler.compiler:get_cache_key", get_cache_key)


@cache
def _triton_key() -> str:
    """Knows the library by its size and its time of modification, as ccache knows a compiler."""
    package = Path(triton.__file__).parent
    sources = digest_of_sources(package / "compiler", package / "language", package / "runtime")
    library = Path(triton._C.libtriton.__file__).stat()
    return f"{triton.__version__}-{sources}-{library.st_size}-{library.st_mtime_ns}"
