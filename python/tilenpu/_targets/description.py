"""A chip of the user's, as a vendor's part and the settings that differ from that part's.

Chip files, the attribute in the IR and `Target.spelling` all hold such settings.
"""

from __future__ import annotations

import difflib
import functools
import re
from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from typing import Any

from tilenpu._support.errors import CompileError
from tilenpu._targets import TARGETS, Target, target_named

_KIB, _MIB = 2**10, 2**20
_UNITS = {"KiB": _KIB, "MiB": _MIB, "GiB": 2**30}
_TIMING = "timing."

# The least, the most and the step of each field that may differ. The simulator holds every
# buffer of every core, which bounds them from above.
_RANGES = {
    "cube_cores": (1, 256, 1),
    "ub_size": (4 * _KIB, 16 * _MIB, 32),
    **dict.fromkeys(("l1_size", "l0a_size", "l0b_size", "l0c_size"), (4 * _KIB, 16 * _MIB, 512)),
}
# The timing figures that the model divides by.
_DIVISOR = re.compile(r"megahertz|rate|depth|to_l0|to_bias|in_flight")
_RATES = 0.01, 10**6
_COSTS = 0, 10**4  # the model's own time grows with the cycles that it simulates
_MOST_CACHED = 4 * 2**30


class SettingError(CompileError):
    """One setting is wrong. Whoever read it knows where it stands."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


def settings_of(target: Target) -> dict[str, Any]:
    """What differs from the base part. Timing figures have dotted keys."""
    base = target_named(target.base)
    names = (field.name for field in fields(Target) if field.name not in ("base", "timing"))
    own = {name: getattr(target, name) for name in names}
    changed = {name: value for name, value in own.items() if value != getattr(base, name)}
    return changed | {_TIMING + name: value for name, value in dict(target.timing).items()}


@functools.cache
def spell(target: Target) -> str:
    settings = {"base": target.base} | settings_of(target)
    words = {k: str(v).lower() if isinstance(v, bool) else repr(v) for k, v in settings.items()}
    return "{" + ", ".join(f"{key} = {value}" for key, value in words.items()) + "}"


def described(settings: Mapping[str, Any]) -> Target:
    """The chip that has these settings, among them `base`. Raises SettingError."""
    base = _base(settings)
    changes: dict[str, Any] = {}
    figures = {}
    for key, value in settings.items():
        if key == "name":
            changes[key] = _name(value, base)
        elif key in _RANGES:
            changes[key] = _whole_number(key, value, *_RANGES[key])
        elif key.startswith(_TIMING):
            figures[key.removeprefix(_TIMING)] = _figure(key, value, base)
        elif key != "base":
            raise _unknown(key, base)
    target = replace(base, **changes, timing=tuple(sorted(figures.items())))
    if target.simt and target.ub_size <= (cache := target.simt.least_cache_size):
        message = f"'ub_size' must be above {cache}, which the threads' cache takes of it"
        raise SettingError("ub_size", message)
    return target


def _base(settings: Mapping[str, Any]) -> Target:
    if not isinstance(name := settings.get("base"), str):
        message = "a chip needs 'base', the name of a vendor's part, as in base = \"Ascend910B1\""
        raise SettingError("base", message)
    try:
        return target_named(name)
    except CompileError as error:
        raise SettingError("base", error.message) from None


def _name(value: Any, base: Target) -> str:
    if not (isinstance(value, str) and re.fullmatch(r"\w[\w .+-]{0,63}", value)):
        rule = "a string of up to 64 letters, digits, spaces and _.+-"
        raise SettingError("name", f"'name' must be {rule}, not {value!r}")
    if TARGETS.get(value, base) != base:
        raise SettingError("name", f"'{value}' is the name of another of the vendor's parts")
    return value


def _whole_number(key: str, value: Any, least: int, most: int, step: int = 1) -> int:
    is_size = key.endswith("_size")
    sized = isinstance(value, str) and re.fullmatch(r"([0-9]{1,12}) ?([KMG]iB)", value)
    number = int(sized[1]) * _UNITS[sized[2]] if is_size and sized else value
    if type(number) is not int:
        kind = 'a number of bytes, or a size such as "256 KiB"' if is_size else "a whole number"
        raise SettingError(key, f"'{key}' must be {kind}, not {value!r}")
    if not least <= number <= most:
        unit = " bytes" * is_size
        raise SettingError(key, f"'{key}' must be from {least} to {most}{unit}, not {value!r}")
    if number % step:
        raise SettingError(key, f"'{key}' must be a multiple of {step}, not {value!r}")
    return number


def _figure(key: str, value: Any, base: Target) -> float:
    from tilenpu._targets.timing_figures import timing_of

    timing, name = timing_of(base), key.removeprefix(_TIMING)
    if name not in (known := timing.figures()):
        raise SettingError(key, f"unknown timing figure '{name}'{_nearest(name, known)}")
    kind, is_divisor = timing.type_of(name), bool(_DIVISOR.search(name))
    if kind == "bool":
        if not isinstance(value, bool):
            raise SettingError(key, f"'{key}' must be true or false, not {value!r}")
        return value
    if name.endswith("_size"):
        return _whole_number(key, value, 4 * _KIB, _MOST_CACHED if "l2" in name else 16 * _MIB)
    if name.endswith("_line"):
        if _whole_number(key, value, 32, 4 * _KIB).bit_count() != 1:
            raise SettingError(key, f"'{key}' must be a power of two, not {value}")
        return int(value)
    least, most = _RATES if is_divisor else _COSTS
    if kind == "int":
        return _whole_number(key, value, int(is_divisor or name.endswith(".steps")), most)
    if type(value) not in (int, float) or not least <= value <= most:
        message = f"'{key}' must be a number from {least} to {most}, not {value!r}"
        raise SettingError(key, message)
    return float(value)


def _unknown(key: str, base: Target) -> SettingError:
    if key == "timing":
        return SettingError(key, "'timing' must be a table of figures, under [timing]")
    keys = ["base", "name", *_RANGES, "timing"]
    listing = f"the keys are {', '.join(keys)}"
    if hasattr(base, key.partition(".")[0]) and key.partition(".")[0] not in keys:
        return SettingError(key, f"'{key}' comes with the base part, and cannot differ; {listing}")
    return SettingError(key, f"unknown key '{key}'{_nearest(key, keys) or f'; {listing}'}")


def _nearest(key: str, known: Iterable[str]) -> str:
    nearest = difflib.get_close_matches(key, known, n=1)
    return f"; did you mean '{nearest[0]}'?" if nearest else ""
