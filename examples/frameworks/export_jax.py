"""Exports a transformer block from JAX, as portable StableHLO. It needs jax, and not tilenpu.

python examples/frameworks/export_jax.py FOLDER
python examples/frameworks/compare.py FOLDER/model.mlirbc
"""

import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

WIDTH, HEADS = 64, 4
random = np.random.default_rng(0)


def weight(rows, columns):
    return random.standard_normal((rows, columns), np.float32) / rows**0.5


QKV, OUT = weight(WIDTH, 3 * WIDTH), weight(WIDTH, WIDTH)
UP, DOWN = weight(WIDTH, 4 * WIDTH), weight(4 * WIDTH, WIDTH)


def block(x):
    heads = (jax.nn.standardize(x) @ QKV).reshape(*x.shape[:2], 3 * HEADS, -1)
    mixed = jax.nn.dot_product_attention(*jnp.split(heads, 3, axis=2), is_causal=True)
    x += mixed.reshape(x.shape) @ OUT
    return x + jax.nn.gelu(jax.nn.standardize(x) @ UP) @ DOWN


(folder := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
x = random.standard_normal((2, 48, WIDTH), np.float32)
exported = jax.export.export(jax.jit(block))(x)
(folder / "model.mlirbc").write_bytes(exported.mlir_module_serialized)
np.save(folder / "x.npy", x)
np.save(folder / "y.npy", block(x))
