"""Runs the WebNN conformance cases that webnn_convert.py has turned into ONNX, with the checker on.

    python test/models/webnn_cases.py FOLDER [--target NAME] [-k REGEX] [--results FILE] [--update]

It fails if the cases that fail are not those in webnn_failures.tsv. `--update` rewrites that list.
Each row has the case, whose fault it is, and why. It is pywebnn's if onnxruntime refuses the model
too, or gets the same unexpected values.
"""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

import tilenpu
from tilenpu._runtime.host.values import as_tuple

NODES = runpy.run_path(str(Path(__file__).with_name("onnx_nodes.py")))
FAILURES = Path(__file__).with_name("webnn_failures.tsv")


def failure_of(path, target):
    """Whose fault it is and why, or None if the case passes."""
    arrays = dict(np.load(path.with_suffix(".npz")))
    graph, ulps = onnx.load(path).graph, arrays["ulps"]
    inputs = {value.name: arrays[f"in {value.name}"] for value in graph.input}
    expected = [arrays[f"out {value.name}"] for value in graph.output]
    try:
        with tilenpu.device(target, check=True):
            ours = as_tuple(tilenpu.compile(path, target)(*inputs.values()))
        reason = difference(ours, expected, ulps)
    except tilenpu.Error as error:
        ours, reason = None, NODES["reason_of"](error).replace(str(path), path.name)
    if not reason:
        return None
    try:
        theirs = onnxruntime.InferenceSession(path).run(None, inputs)
        is_converted_wrongly = ours and not difference(ours, theirs, ulps)
    except Exception:  # its errors have no base class of their own
        is_converted_wrongly = not ours
    return "pywebnn" if is_converted_wrongly else "tilenpu", reason


def difference(outputs, expected, ulps):
    for ours, theirs in zip(outputs, expected, strict=True):
        if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
            return f"gives {ours.dtype}{list(ours.shape)}, not {theirs.dtype}{list(theirs.shape)}"
        wrong, by = ours != theirs, ""
        if ours.dtype.kind == "f":
            distance = np.where(np.isnan(ours) & np.isnan(theirs), 0, rank(ours) - rank(theirs))
            wrong, by = abs(distance) > ulps, f" by up to {abs(distance).max()} ulp, not {ulps}"
        if wrong.any():
            first = f"{ours[wrong][0]} for {theirs[wrong][0]}"
            return f"{wrong.sum()} of {wrong.size} values differ{by}, such as {first}"
    return None


def rank(floats):
    """How many floats lie between each and zero."""
    return np.abs(floats).view(f"i{floats.itemsize}").astype(int) * np.where(floats < 0, -1, 1)


def main():
    parser = NODES["parser_for"](__doc__)
    parser.add_argument("folder", type=Path)
    flags = parser.parse_args()
    onnxruntime.set_default_logger_severity(4)
    paths = sorted(flags.folder.glob("*/model.onnx"))
    cases = {path.parent.name: path for path in paths if re.search(flags.k, path.parent.name)}
    found, is_surprising = NODES["run_all"](cases, failure_of, FAILURES, flags)
    print(f"{len(found)} cases, {list(found.values()).count(None)} pass")
    return is_surprising


if __name__ == "__main__":
    sys.exit(main())
