"""Runs the node tests that the onnx package ships, with the checker on.

    python test/models/onnx_nodes.py [--target NAME] [-k REGEX] [--results FILE] [--update]

It fails if the tests that fail are not those in onnx_failures.tsv. `--update` rewrites that list.
Each row has the test, who gives up ("torch-mlir" if it does not reach linalg), and why.
"""

import argparse
import csv
import random
import re
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests
from rich.progress import track

import tilenpu
from tilenpu._compile.options import Options
from tilenpu._runtime.host.values import as_tuple
from tilenpu._runtime.program import compile_source, decode_input
from tilenpu._support.errors import Error
from tilenpu._targets import target_named

FAILURES = Path(__file__).with_name("onnx_failures.tsv")
IMPORTER, COMPILER = "torch-mlir", "tilenpu"


def all_cases():
    with warnings.catch_warnings(action="ignore"):  # some overflow on purpose
        return load_model_tests(kind="node")


def read_results(path):
    """By test, who gives up and why, or None if it passes."""
    with path.open(encoding="utf-8", newline="") as file:
        return {name: tuple(failure) or None for name, *failure in csv.reader(file, "excel-tab")}


def write_results(path, results, mode="w"):
    with path.open(mode, encoding="utf-8", newline="") as file:
        rows = ((name, *(failure or ())) for name, failure in sorted(results.items()))
        csv.writer(file, "excel-tab", lineterminator="\n").writerows(rows)


def expected_failures():
    return read_results(FAILURES)


def results_of(cases, judge, target, journal):
    """Each result goes to the journal at once, and a later run goes on from there."""
    journal.touch()
    known = read_results(journal)
    left = [name for name in cases if name not in known]
    random.Random(0).shuffle(left)  # so that the bar's estimate holds
    for name in track(left, "Testing"):
        try:
            known[name] = judge(cases[name], target)
        except Exception as error:
            known[name] = COMPILER, f"internal error: {error!r:.160}"
        write_results(journal, {name: known[name]}, "a")
    return {name: known[name] for name in cases}


def failure_of(case, target):
    """Who gives up and why, or None if the test passes."""
    try:
        model = decode_input(case.model.SerializeToString(), "model.onnx")
    except Error as error:
        is_lowered_wrongly = "would be wrong" in error.message
        return COMPILER if is_lowered_wrongly else IMPORTER, reason_of(error)
    reason = fault_of(model, case, target)
    return reason and (COMPILER, reason)


def reason_of(error):
    text = ": ".join([error.message, *(note.message for note in error.notes[:1])])
    return " ".join(text.split())[:160]


def fault_of(model, case, target):
    try:
        program = compile_source(model, target_named(target), Options())
        for inputs, expected in case.data_sets:
            with tilenpu.device(target, check=True):
                outputs = as_tuple(program(*map(as_array, inputs)))
            for ours, theirs in zip(outputs, map(as_array, expected), strict=True):
                if reason := difference(ours, theirs, case):
                    return reason
    except Error as error:
        return reason_of(error)
    return None


def as_array(value):
    is_proto = isinstance(value, onnx.TensorProto)
    return onnx.numpy_helper.to_array(value) if is_proto else np.asarray(value)


def difference(ours, theirs, case):
    """By the test's own tolerances, as onnx's runner applies them."""
    if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
        return f"gives {ours.dtype}{list(ours.shape)}, not {theirs.dtype}{list(theirs.shape)}"
    rtol = max(case.rtol, 2**-6) if theirs.dtype.name == "bfloat16" else case.rtol
    ours, theirs = ours.astype(float), theirs.astype(float)
    wrong = ~np.isclose(ours, theirs, rtol, case.atol, equal_nan=True)
    if not wrong.any():
        return None
    first = f"{ours[wrong][0]:.6g} for {theirs[wrong][0]:.6g}"
    return f"{wrong.sum()} of {wrong.size} values differ, such as {first}"


def parser_for(description):
    parser = argparse.ArgumentParser(description=description.partition("\n")[0])
    parser.add_argument("--target", default="Ascend910B1")
    parser.add_argument("-k", default="", metavar="REGEX", help="only the tests that match")
    parser.add_argument("--results", type=Path, help="keep each result here, and resume from it")
    parser.add_argument("--update", action="store_true", help="rewrite the expected failures")
    return parser


def run_all(cases, judge, listed, flags):
    """The result of each named case, and whether the list of failures is now out of date."""
    with tempfile.TemporaryDirectory() as scratch:
        found = results_of(cases, judge, flags.target, flags.results or Path(scratch, "results"))
    expected = read_results(listed)
    surprises = [name for name, failure in found.items() if bool(failure) != (name in expected)]
    for name in surprises:
        print(f"{name}: {found[name][1] if found[name] else 'passes, but is listed as failing'}")
    if flags.update:
        results = expected | found
        write_results(listed, {name: results[name] for name in results if results[name]})
    return found, bool(surprises) and not flags.update


def main():
    flags = parser_for(__doc__).parse_args()
    cases = {case.name: case for case in all_cases() if re.search(flags.k, case.name)}
    found, is_surprising = run_all(cases, failure_of, FAILURES, flags)
    lowered = [failure for failure in found.values() if not failure or failure[0] != IMPORTER]
    print(f"{len(found)} tests, {len(lowered)} lowered to linalg, {lowered.count(None)} pass")
    return is_surprising


if __name__ == "__main__":
    sys.exit(main())
