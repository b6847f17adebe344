"""Compares random ONNX graphs with onnxruntime, with the checker on.

    python test/models/onnx_fuzz.py FIRST_SEED COUNT [--target NAME] [-k REGEX] [--show]

Graphs have unsigned types, NaN, extreme integers, negative axes and indices, and empty tensors.
A graph may be refused, but it fails if it gives values that neither onnxruntime nor onnx's
reference code gives, or ends in an internal error.
"""

import argparse
import random
import re
import runpy
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import tilenpu
from tilenpu._runtime.host.values import as_tuple

OPS = runpy.run_path(str(Path(__file__).with_name("onnx_fuzz_ops.py")))
OPSET = 21
SPECIALS = [np.nan, np.inf, -np.inf, 0, -0.0, 0.5, -1.5, 2.5, 100, -100]


class Graph:
    """What the functions of onnx_fuzz_ops.py draw operands from."""

    def __init__(self, seed):
        self.random, self._numbers = random.Random(seed), np.random.default_rng(seed)
        self.nodes, self.inputs, self.constants, self.results = [], {}, {}, {}
        self._has_specials = self.random.random() < 0.5
        self._is_dynamic = self.random.random() < 0.15

    def pick(self, *choices):
        return self.random.choice(choices)

    def shape(self, least_rank=0, most_rank=4):
        rank = self.random.randint(least_rank, most_rank)
        return [0 if self.random.random() < 0.03 else self.pick(1, 2, 3, 5, 9) for _ in range(rank)]

    def axis(self, x):
        return self.random.randrange(-x.ndim, x.ndim)

    def integers(self, low, high, shape=()):
        return self._numbers.integers(low, high, shape)

    def array(self, dtype, shape):
        dtype, is_special = np.dtype(dtype), self._numbers.random(shape) < 0.2 * self._has_specials
        if dtype.kind == "b":
            return np.array(self.integers(0, 2, shape), dtype)
        if dtype.kind == "f":
            plain, special = 3 * self._numbers.normal(size=shape), np.array(SPECIALS)
        else:
            low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
            plain = self.integers(-9 if low else 0, 10, shape)
            special = np.array([low + 1, high, high // 2 + 1, high // 2 + 73, 0], dtype)
        special = self._numbers.choice(special, shape)
        return np.where(is_special, np.array(special, dtype), np.array(plain, dtype))

    def input(self, array):
        self.inputs[f"x{len(self.inputs)}"] = array = np.array(array)
        return array

    def add(self, op, operands, attributes, count=1):
        """An operand that is neither an input nor a result is a constant."""

        def name_of(operand):
            for name, known in (self.inputs | self.results).items():
                if known is operand:
                    return name
            name = f"c{len(self.constants)}"
            self.constants[name] = np.array(operand, None if hasattr(operand, "dtype") else int)
            return name

        names = ["" if operand is None else name_of(operand) for operand in operands]
        outputs = [f"y{len(self.nodes)}_{place}" for place in range(count)]
        self.nodes.append(helper.make_node(op, names, outputs, **attributes))
        self.results |= dict.fromkeys(outputs, ())
        self.results = dict(zip(self.results, expected(self.model(), self.inputs), strict=True))

    def model(self):
        def described(name, array):
            if not hasattr(array, "dtype"):
                return onnx.ValueInfoProto(name=name)
            shape = [None] * array.ndim if self._is_dynamic else array.shape
            type = helper.np_dtype_to_tensor_dtype(array.dtype)
            return helper.make_tensor_value_info(name, type, shape)

        ends = ([described(*each) for each in end.items()] for end in (self.inputs, self.results))
        constants = [numpy_helper.from_array(each, name) for name, each in self.constants.items()]
        graph = helper.make_graph(self.nodes, "g", *ends, constants)
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def expected(model, inputs):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)


def random_graph(seed, pattern=""):
    """One that onnxruntime runs. Each op but the first reads the result of the one before."""
    makers = {op: make for op, make in OPS["MAKERS"].items() if re.search(pattern, op)}
    for attempt in range(1000):
        graph = Graph(1000 * seed + attempt)
        try:
            op = graph.pick(*makers)
            x = graph.input(
                graph.array(OPS["dtype_for"](graph, op), graph.shape(*makers[op].ranks))
            )
            graph.add(op, *makers[op](graph, x))
            if graph.random.random() < 0.25:
                op, x = graph.pick(*OPS["EXACT"]), graph.results["y0_0"]
                graph.add(op, *OPS["MAKERS"][op](graph, x))
        except Exception:  # operands that the op does not take, in whatever way
            continue
        return graph
    raise AssertionError(f"onnxruntime runs no graph for '{pattern}'")


def difference(outputs, wanted):
    for ours, theirs in zip(outputs, map(np.asarray, wanted), strict=True):
        if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
            return f"gives {ours.dtype}{list(ours.shape)}, not {theirs.dtype}{list(theirs.shape)}"
        wrong = ours != theirs
        if ours.dtype.kind == "f":
            error = 1e-2 if ours.itemsize == 2 else 1e-4
            wrong = ~np.isclose(ours, theirs, error, error, equal_nan=True)
        if wrong.any():
            first = f"{ours[wrong][0]} for {theirs[wrong][0]}"
            return f"{wrong.sum()} of {wrong.size} values differ, such as {first}"
    return None


def verdict_on(graph, target):
    """ "agrees", "refused" or "FAILS", and why."""
    model = graph.model()
    try:
        with tempfile.TemporaryDirectory() as folder, tilenpu.device(target, check=True):
            onnx.save(model, path := Path(folder, "model.onnx"))
            ours = as_tuple(tilenpu.compile(path, target, cache=False)(*graph.inputs.values()))
    except tilenpu.Error as error:
        is_fault = isinstance(error, tilenpu.InternalError) or (
            getattr(error, "kind", "assertion") != "assertion"
        )
        reason = ": ".join([error.message, *(note.message for note in error.notes[:1])])
        return "FAILS" if is_fault else "refused", reason[:200]
    if reason := difference(ours, graph.results.values()):
        try:  # The two differ where ONNX leaves a result open, as with the place of a NaN.
            with warnings.catch_warnings(action="ignore"):
                reason = (
                    difference(ours, ReferenceEvaluator(model).run(None, graph.inputs)) and reason
                )
        except Exception:
            return "FAILS", reason
    return ("FAILS", reason) if reason else ("agrees", "")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--target", default="Ascend910B1")
    parser.add_argument("-k", default="", metavar="REGEX", help="start with an op that matches")
    parser.add_argument("--show", action="store_true", help="print each graph and its values")
    flags, counts = parser.parse_args(), Counter()
    for seed in range(flags.first, flags.first + flags.count):
        graph = random_graph(seed, flags.k)
        verdict, reason = verdict_on(graph, flags.target)
        counts[verdict] += 1
        if reason:
            ops, x = "+".join(node.op_type for node in graph.nodes), graph.inputs["x0"]
            print(f"{seed} {verdict} {ops} on {x.dtype}{list(x.shape)}: {reason}", flush=True)
        if flags.show:
            print(onnx.printer.to_text(graph.model()), graph.inputs, graph.results, sep="\n")
    print(", ".join(f"{count} {verdict}" for verdict, count in sorted(counts.items())))
    return counts["FAILS"] > 0


if __name__ == "__main__":
    sys.exit(main())
