"""Makes a function an op of `torch.ops.npu`, which refuses the arguments that it does not take."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import torch

from tilenpu._support.errors import UnsupportedError

OPERATORS: dict[str, Any] = {}
_LIBRARIES = {name: torch.library.Library(name, "FRAGMENT") for name in ("npu", "atb")}
_Function = TypeVar("_Function", bound=Callable[..., Any])


def refuse(op: str, **given: object) -> None:
    """Each value is None or False, unless the caller uses that option in a way that we lack."""
    for name, value in given.items():
        if value is not None and value is not False:
            raise UnsupportedError(f"{op}: tilenpu does not support this use of '{name}'")


def operator(
    signature: str, ignored: str = "", overload: str = "", namespace: str = "npu"
) -> Callable[[_Function], _Function]:
    """An argument that the function lacks must have its default, unless it is `ignored`.

    The op is a composite, so gradients and tracing are those of the ops that it calls.
    """

    def register(function: _Function) -> _Function:
        name, taken = function.__name__, inspect.signature(function).parameters
        whole = f"{name}.{overload}" if overload else name
        schema = whole + " ".join(signature.split())
        arguments = torch._C.parse_schema(schema).arguments
        defaults = {each.name: each.default_value for each in arguments}
        lacking = [each for each in defaults if each not in (*taken, *ignored.split())]

        def run(*args: Any, **kwargs: Any) -> Any:
            given = defaults | dict(zip(defaults, args, strict=False)) | kwargs
            refuse(name, **{key: _differs(given[key], defaults[key]) for key in lacking})
            return function(**{key: given[key] for key in taken})

        _LIBRARIES[namespace].define(schema)
        _LIBRARIES[namespace].impl(whole, run, "CompositeImplicitAutograd")
        OPERATORS[name] = getattr(getattr(torch.ops, namespace), name)
        return function

    return register


def _differs(value: object, default: object) -> bool:
    return isinstance(value, torch.Tensor) or value not in (default, None, [])


def optional(names: str, kind: str = "Tensor") -> str:
    """Part of a signature: optional arguments of one kind."""
    return ", ".join(f"{kind}? {name}=None" for name in names.split())
