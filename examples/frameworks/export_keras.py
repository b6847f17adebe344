"""Exports a convolutional network from Keras on TensorFlow, as StableHLO text.

    python examples/frameworks/export_keras.py FOLDER
    python examples/frameworks/compare.py FOLDER/model.mlir

It needs tensorflow, and not tilenpu.
"""

import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

keras.utils.set_random_seed(0)
model = keras.Sequential(
    [
        keras.Input((32, 32, 3)),
        layers.Conv2D(16, 3, padding="same", bias_initializer="normal"),
        layers.BatchNormalization(moving_mean_initializer="normal"),
        layers.ReLU(),
        layers.MaxPooling2D(),
        layers.SeparableConv2D(32, 3, strides=2, activation="relu"),
        layers.AveragePooling2D(2),
        layers.Flatten(),
        layers.Dense(10, activation="softmax"),
    ]
)

(folder := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
x = np.random.default_rng(0).standard_normal((4, 32, 32, 3), np.float32)
# Frozen, the weights are constants. Otherwise they would be further inputs.
frozen = convert_variables_to_constants_v2(tf.function(model).get_concrete_function(tf.constant(x)))
compiled = tf.function(lambda images: frozen(images)[0], jit_compile=True)
(folder / "model.mlir").write_text(compiled.experimental_get_compiler_ir(x)(stage="stablehlo"))
np.save(folder / "x.npy", x)
np.save(folder / "y.npy", model(x))
