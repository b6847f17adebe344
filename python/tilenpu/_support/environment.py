"""Settings that every launch reads."""

import os

# `os.environ.get` takes a microsecond to find that a variable is unset, and a launch asks for six.
_VARIABLES: dict[bytes, bytes] = os.environ._data  # type: ignore[attr-defined]


def setting(name: bytes) -> str:
    """The value of a variable of the environment, which is empty if it is unset."""
    value = _VARIABLES.get(name)
    return os.fsdecode(value) if value else ""
