"""Makes modules importable under the names that the vendor's packages have."""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def provide(name: str, **members: Any) -> ModuleType:
    """Adds a module with these members. Its parent is there already."""
    module = sys.modules[name] = ModuleType(name)
    module.__spec__ = ModuleSpec(name, None, is_package=True)  # for importlib.util.find_spec
    vars(module).update(members, __path__=[])
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], child, module)
    return module


def exports(module: ModuleType) -> dict[str, Any]:
    return {name: getattr(module, name) for name in module.__all__}
