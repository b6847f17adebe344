"""Converts the WebNN conformance cases in a checkout of rustnn/pywebnn to ONNX.

    python test/models/webnn_convert.py CHECKOUT FOLDER

It needs pywebnn, and not tilenpu. For each case that converts, FOLDER/NAME gets model.onnx, and
model.npz with the inputs, the expected outputs and the checkout's tolerance.
webnn_cases.py runs them.
"""

import json
import re
import runpy
import sys
from pathlib import Path

import numpy as np
import webnn

KEYWORDS = {"padding": "pads", "type": "data_type"}


def snake_case(name):
    return re.sub(r"(?<=[a-z])[A-Z]", lambda found: f"_{found[0]}", name).lower()


def number(value):
    """JSON has infinities, NaN and 64-bit integers as strings."""
    if not isinstance(value, str):
        return value
    return int(value.removesuffix("n")) if re.fullmatch(r"-?\d+n?", value) else float(value)


def array_of(operand):
    shape, dtype = operand["descriptor"]["shape"], operand["descriptor"]["dataType"]
    data = operand["data"] if isinstance(operand["data"], list) else [operand["data"]]
    values = np.array(list(map(number, data)), dtype)
    return np.full(shape, values[0]) if len(values) == 1 else values.reshape(shape)


def apply(builder, operator, operands):
    def resolved(key, value):
        if isinstance(value, list):
            return [resolved(key, each) for each in value]
        if isinstance(value, str) and value in operands:
            return operands[value]
        return number(value) if key in ("minValue", "maxValue") else value

    given = {key: value for each in operator["arguments"] for key, value in each.items()}
    given |= given.pop("options", {})
    (_, first), *rest = ((key, resolved(key, value)) for key, value in given.items())
    keywords = {KEYWORDS.get(key, snake_case(key)): each for key, each in rest if each is not None}
    return getattr(builder, snake_case(operator["name"]))(first, **keywords)


def convert(context, case, path):
    """Returns the inputs that the model takes."""
    builder, operands, inputs = context.create_graph_builder(), {}, {}
    for name, operand in case["inputs"].items():
        array = array_of(operand)
        if operand.get("constant"):
            operands[name] = builder.constant(array)
        else:
            operands[name] = builder.input(name, list(array.shape), array.dtype.name)
            inputs[name] = array
    for operator in case["operators"]:
        names, results = operator["outputs"], apply(builder, operator, operands)
        operands |= (
            zip(names, results, strict=True) if isinstance(names, list) else {names: results}
        )
    graph = builder.build({name: operands[name] for name in case["expectedOutputs"]})
    path.parent.mkdir(parents=True, exist_ok=True)  # The file of weights always has one name.
    context.convert_to_onnx(graph, str(path))
    return inputs


def main(checkout, folder):
    tolerance_of = runpy.run_path(checkout / "tests/wpt_utils.py")["get_operation_tolerance"]
    context, counts = webnn.ML().create_context(accelerated=False), [0, 0]
    for file in sorted(checkout.glob("tests/wpt_data/conformance/*.json")):
        for place, case in enumerate(json.loads(file.read_bytes())["tests"]):
            path, graph = folder / f"{file.stem}_{place}/model.onnx", case["graph"]
            counts[0] += 1
            try:
                inputs = convert(context, graph, path)
            except (AttributeError, OverflowError, RuntimeError, TypeError, ValueError) as error:
                print(f"{path.parent.name}: {error}")
                continue
            counts[1] += 1
            np.savez(
                path.with_suffix(".npz"),
                ulps=tolerance_of(file.stem, case)["value"],
                **{f"in {name}": array for name, array in inputs.items()},
                **{f"out {n}": array_of(each) for n, each in graph["expectedOutputs"].items()},
            )
    print("{} cases, {} converted".format(*counts))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
