"""Exports a WebNN graph as ONNX. It needs pywebnn, on Python 3.12, and not tilenpu.

python examples/frameworks/export_webnn.py FOLDER
python examples/frameworks/compare.py FOLDER/model.onnx
"""

import sys
from pathlib import Path

import numpy as np
import webnn

random = np.random.default_rng(0)
x = random.standard_normal((2, 3, 16, 16), np.float32)
context = webnn.ML().create_context(accelerated=False)
builder = context.create_graph_builder()


def weight(*shape):
    return builder.constant(random.standard_normal(shape, np.float32) / 4)


y = builder.conv2d(builder.input("x", list(x.shape), "float32"), weight(8, 3, 3, 3), pads=[1] * 4)
y = builder.reduce_mean(builder.relu(y), axes=[2, 3])
graph = builder.build({"y": builder.softmax(builder.matmul(y, weight(8, 10)), 1)})

# The weights go to a file beside the model that always has one name, so each needs its own folder.
(folder := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
context.convert_to_onnx(graph, str(folder / "model.onnx"))
np.save(folder / "x.npy", x)
np.save(folder / "y.npy", context.compute(graph, {"x": x})["y"].astype(np.float32))
