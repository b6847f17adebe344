"""A seeded handful of ONNX's node tests. onnx_nodes.py runs them all."""

import importlib
import pkgutil
import random
import runpy
import warnings
from pathlib import Path

from onnx.backend.test.case import node

NODES = runpy.run_path(str(Path(__file__).with_name("onnx_nodes.py")))


def test_a_handful():
    choice = random.Random(0)
    # Importing a module makes its cases, and making all takes a quarter of a minute.
    with warnings.catch_warnings(action="ignore"):
        for module in choice.sample(
            sorted(m.name for m in pkgutil.iter_modules(node.__path__)), 10
        ):
            importlib.import_module(f"{node.__name__}.{module}")
    expected = NODES["expected_failures"]()
    for case in choice.sample(node._NodeTestCases, 8):
        failure = NODES["failure_of"](case, "Ascend910B1")
        assert bool(failure) == (case.name in expected), (case.name, failure)
