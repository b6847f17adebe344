"""Exports a convolutional network from MindSpore, as ONNX. It needs mindspore, and not tilenpu.

python examples/frameworks/export_mindspore.py FOLDER
python examples/frameworks/compare.py FOLDER/model.onnx
"""

import sys
from pathlib import Path

import mindspore
import numpy as np
from mindspore import nn

mindspore.set_seed(0)
model = nn.SequentialCell(
    nn.Conv2d(3, 8, 3, pad_mode="valid", has_bias=True),
    nn.BatchNorm2d(8),
    nn.ReLU(),
    nn.MaxPool2d(2, 2),
    nn.Flatten(),
    nn.Dense(8 * 7 * 7, 10),
).set_train(False)

(folder := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
x = np.random.default_rng(0).standard_normal((4, 3, 16, 16), np.float32)
mindspore.onnx.export(model, mindspore.Tensor(x), file_name=str(folder / "model.onnx"))
np.save(folder / "x.npy", x)
np.save(folder / "y.npy", model(mindspore.Tensor(x)).asnumpy())
