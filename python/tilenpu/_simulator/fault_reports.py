"""Collected faults, in the formats that CI reads."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote
from xml.etree import ElementTree

from tilenpu._support.diagnostics import SourceLine, printable
from tilenpu._support.errors import DeviceError, Error
from tilenpu._support.files import write_whole


def require_writable(path: Path) -> None:
    """So that a long run does not end in that error."""
    if path.suffix not in _FORMATS:
        raise Error(f"cannot write '{path}': a report is .xml for JUnit, or .sarif")
    if path.is_dir() or not path.parent.is_dir():
        raise Error(f"cannot write '{path}': it must name a file in an existing directory")


def save_report(path: str | os.PathLike[str], faults: Sequence[DeviceError]) -> None:
    require_writable(Path(path))
    write_whole(path, _FORMATS[Path(path).suffix](faults))


def summary(faults: Sequence[DeviceError]) -> str:
    return f"the checker found {len(faults)} distinct fault{'s' * (len(faults) != 1)}"


def _junit(faults: Sequence[DeviceError]) -> bytes:
    """A test for each fault. With none there is one that passes, as CI refuses an empty report."""
    root = ElementTree.Element("testsuites")
    counts = {"tests": str(len(faults) or 1), "failures": str(len(faults))}
    suite = ElementTree.SubElement(root, "testsuite", counts, name="tilenpu")
    if not faults:
        ElementTree.SubElement(suite, "testcase", classname="tilenpu", name="no faults")
    for fault in faults:
        name = f"{fault.kind} at {fault.trace[0]}" if fault.trace else fault.kind
        facts = {"classname": fault.kernel, "name": name, "file": fault.file, "line": fault.line}
        given = {key: printable(str(value)) for key, value in facts.items() if value}
        case = ElementTree.SubElement(suite, "testcase", given)
        failure = ElementTree.SubElement(
            case, "failure", type=fault.kind, message=printable(fault.message)
        )
        failure.text = "\n".join(map(printable, str(fault).splitlines()))
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True))


def _sarif(faults: Sequence[DeviceError]) -> bytes:
    rules = [{"id": kind} for kind in dict.fromkeys(fault.kind for fault in faults)]
    run = {
        "tool": {"driver": {"name": "tilenpu", "rules": rules}},
        "results": list(map(_result, faults)),
    }
    return json.dumps({"version": "2.1.0", "runs": [run]}, indent=2).encode()


def _result(fault: DeviceError) -> dict[str, Any]:
    related = [(caller, "called from") for caller in fault.trace[1:]]
    related += [(note.trace[0], note.message) for note in fault.notes if note.trace]
    advice = [note.message for note in fault.notes if not note.trace]
    return {
        "ruleId": fault.kind,
        "level": "error",
        "message": {"text": "\n".join([f"in '{fault.kernel}': {fault.message}", *advice])},
        "locations": list(map(_location, fault.trace[:1])),
        "relatedLocations": [
            _location(position) | {"id": number, "message": {"text": message}}
            for number, (position, message) in enumerate(related)
        ],
    }


def _location(position: SourceLine) -> dict[str, Any]:
    """Code review finds a file by its path from the repository's root, where CI runs."""
    file = Path(position.file).absolute()
    is_here = file.is_relative_to(Path.cwd())
    uri = quote(file.relative_to(Path.cwd()).as_posix()) if is_here else file.as_uri()
    region = {"startLine": max(position.line, 1), "startColumn": max(position.column, 1)}
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}


_FORMATS = {".xml": _junit, ".sarif": _sarif}
