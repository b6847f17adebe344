"""Tells the formats of models apart, and imports only the reader that one needs."""

import re
import sys
from pathlib import Path

from tilenpu._driver import bytecode
from tilenpu._driver.source import Source
from tilenpu._importers.model import Model

_PORTABLE_OP = re.compile(r'(?m)^(?:(?!//).)*?[={]\s*"?(?:stablehlo|chlo|tosa)\.\w+"?[\s(]')


def is_onnx(file: str | Path) -> bool:
    return Path(file).suffix.lower() == ".onnx"


def from_file(data: bytes, file: str) -> Source | Model:
    if is_onnx(file):
        from tilenpu._importers import onnx_graph, onnx_model

        return onnx_model.import_onnx(onnx_graph.read_graph(data, file))
    if Path(file).suffix.lower() == ".pt2":
        from tilenpu._importers import fx_export

        return fx_export.import_exported(fx_export.read_exported(data, file))
    if data.startswith(bytecode.MAGIC) and re.search(rb"StableHLO_v|\0(stablehlo|chlo)\0", data):
        from tilenpu._importers.portable import import_portable

        return import_portable(data, file)
    return from_text(Source.decode(data, file))


def from_text(source: Source) -> Source | Model:
    """StableHLO and TOSA are models. The compiler reads other MLIR itself."""
    if not (("hlo." in source.text or "tosa." in source.text) and _PORTABLE_OP.search(source.text)):
        return source
    from tilenpu._importers.portable import import_portable

    source.remember()
    return import_portable(source.text, source.file)


def from_object(value: object) -> Model:
    export = sys.modules.get("torch.export")
    if not (export and isinstance(value, export.ExportedProgram)):
        kinds = "MLIR text, bytecode, a path or a torch.export.ExportedProgram"
        raise TypeError(f"the source must be {kinds}, not {type(value).__name__}")
    from tilenpu._importers.fx_export import import_exported

    return import_exported(value)
