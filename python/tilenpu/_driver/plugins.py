"""Loads passes and dialects from outside the tree, and knows their sources, for the caches."""

from __future__ import annotations

import ast
import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from typing import TYPE_CHECKING

from tilenpu._support.errors import CompileError

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

ENTRY_POINT_GROUP = "tilenpu.plugins"
ENVIRONMENT = "TILENPU_PASS_PLUGINS"
_OURS = ("tilenpu", "tilenpu_dialects", "tilenpu_tools")

_sources: dict[str, str] = {}
"""The digest of each file that plugins are made of, as it was when they were loaded."""
_files: dict[str, None] = {}
"""The plugins that another process would have to be told to load."""
_installed: set[str] = set()


def load_plugin(path: str | os.PathLike[str]) -> None:
    """Runs a Python file, once, which registers the passes and dialects that it defines.

    The file may import the modules beside it. What it raises becomes a located CompileError.
    """
    file = os.path.realpath(path)
    code = Path(path).read_bytes()
    if file in _files:
        if _sources[file] != _digest(code):
            raise CompileError(f"{path} has changed since it was loaded; start a new process")
        return
    folder, name = os.path.dirname(file), Path(file).stem
    if folder not in sys.path:
        sys.path.append(folder)
    if not _is_importable_as(name, file):
        name = f"tilenpu_plugin_{_digest(os.fsencode(file))[:8]}"
    spec = spec_from_file_location(name, file)
    if spec is None:
        raise CompileError(f"a plugin is a Python file, but {path} does not end in .py")
    _files[file] = None
    _record(file)
    if name in sys.modules:
        return
    module = sys.modules[name] = module_from_spec(spec)
    try:
        with located_errors():  # compiled here, as cached bytecode may miss a quick edit
            exec(compile(code, file, "exec", dont_inherit=True), vars(module))
    except BaseException:
        del sys.modules[name], _files[file], _sources[file]
        raise


def _is_importable_as(name: str, file: str) -> bool:
    """Whether `import name` means this file, which must then be one module and not two."""
    if name in sys.modules:
        origin = getattr(sys.modules[name], "__file__", None)
    else:
        origin = getattr(name.isidentifier() and find_spec(name), "origin", None)
    return origin is not None and os.path.realpath(origin) == file


def load_from_environment() -> None:
    for path in filter(None, os.environ.get(ENVIRONMENT, "").split(os.pathsep)):
        load_plugin(path)


def load_installed() -> bool:
    """Imports the plugins that packages declare, and tells whether any is new.

    Listing them is slow, so it waits until some name turns out not to be built in.
    """
    fresh = [entry for entry in _entry_points() if entry.module not in sys.modules]
    for entry in fresh:
        with located_errors(f"cannot load the plugin '{entry.name}': "):
            _record_module(entry.module)
            entry.load()
    return bool(fresh)


@cache
def _entry_points() -> list[EntryPoint]:
    from importlib.metadata import entry_points

    found = list(entry_points(group=ENTRY_POINT_GROUP))
    _installed.update(entry.module for entry in found)
    return found


def is_built_in(kind: type) -> bool:
    return kind.__module__.partition(".")[0] in _OURS


def record_class(kind: type) -> None:
    """Notes the sources of a pass that has just been defined."""
    package = kind.__module__.partition(".")[0]
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    if file is None or not os.path.isfile(file):  # typed at a prompt, so never the same twice
        _sources[f"<{kind.__qualname__}>"] = os.urandom(16).hex()
    elif hasattr(sys.modules.get(package), "__path__"):
        _record(os.path.realpath(file))
        _record_module(package)
    else:
        _record(file := os.path.realpath(file))
        if package not in _installed:
            _files[file] = None


def _record(file: str) -> None:
    """Adds a file, and what it imports that is not an installed library."""
    if file in _sources:
        return
    from tilenpu._support.python_errors import is_library

    code = Path(file).read_bytes()
    _sources[file] = _digest(code)
    folders = [folder for folder in sys.path if not is_library(os.path.join(folder, ""))]
    for name in _imported_names(code).difference(_OURS):
        if (spec := PathFinder.find_spec(name, folders)) and not is_library(spec.origin or ""):
            _record_module(name)


def _record_module(name: str) -> None:
    """Adds a module, or the whole package that it is in."""
    name = name.partition(".")[0]
    spec = sys.modules[name].__spec__ if name in sys.modules else find_spec(name)
    if spec and spec.submodule_search_locations is not None:
        for folder in spec.submodule_search_locations:
            for path in Path(folder).resolve().rglob("*.py"):
                if str(path) not in _sources:
                    _sources[str(path)] = _digest(path.read_bytes())
    elif spec and spec.has_location and spec.origin:
        _record(os.path.realpath(spec.origin))


def _imported_names(code: bytes) -> set[str]:
    try:
        nodes = list(ast.walk(ast.parse(code)))
    except (SyntaxError, ValueError):  # which running it reports
        return set()
    paths = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    paths += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module]
    return {path.partition(".")[0] for path in paths}


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def fingerprint() -> str:
    """A hash of every plugin in this process. Empty if there is none."""
    return _digest(repr(sorted(_sources.items())).encode()) if _sources else ""


def plugin_files() -> list[str]:
    return list(_files)


def is_users(file: str) -> bool:
    """Whether it is a plugin's, even an installed one's, or else no library's."""
    from tilenpu._support.python_errors import is_library

    return os.path.realpath(file) in _sources or not is_library(file)


def located(error: BaseException, prefix: str = "") -> CompileError:
    """An exception from a plugin, at the plugin's line."""
    from tilenpu._support.python_errors import python_error

    found = python_error(error, is_users)
    return CompileError(prefix + found.message, found.trace)


@contextmanager
def errors_of_dialects() -> Iterator[None]:
    """Locates what a plugin's verifier, say, raises while MLIR runs. Our own bugs pass through."""
    try:
        yield
    except Exception as error:
        trace = error.__traceback__
        while trace and trace.tb_next:
            trace = trace.tb_next
            if os.path.realpath(trace.tb_frame.f_code.co_filename) in _sources:
                raise located(error) from error
        raise


@contextmanager
def located_errors(prefix: str = "") -> Iterator[None]:
    try:
        yield
    except CompileError:
        raise
    except Exception as error:
        raise located(error, prefix) from error
