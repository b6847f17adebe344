"""A cheaper name for the installed Triton, which is part of the key of every cached kernel."""

from functools import cache
from pathlib import Path

import triton
import triton.runtime.cache

from tilenpu._driver.cache import digest_of_sources


def replace_triton_key() -> None:
    """Triton's own hashes all 500 MB of libtriton, which delays a first launch by seconds."""
    triton.runtime.cache.triton_key = _triton_key


@cache
def _triton_key() -> str:
    """Knows the library by its size and its time of modification, as ccache knows a compiler."""
    package = Path(triton.__file__).parent
    sources = digest_of_sources(package / "compiler", package / "language", package / "runtime")
    library = Path(triton._C.libtriton.__file__).stat()
    return f"{triton.__version__}-{sources}-{library.st_size}-{library.st_mtime_ns}"
