"""Runs a model that one of the export scripts wrote, and compares it with its framework's result.

    python examples/frameworks/compare.py FOLDER/MODEL

TILENPU_TARGET chooses the chip.
"""

import sys
from pathlib import Path

import numpy as np

import tilenpu

path = Path(sys.argv[1])
x, expected = (np.load(path.with_name(name)) for name in ("x.npy", "y.npy"))
with tilenpu.device(check=True) as device:
    y = tilenpu.compile(path)(x)
np.testing.assert_allclose(y, expected, rtol=1e-4, atol=1e-4, strict=True)
print(f"{len(device.launches)} launches, largest error {abs(y - expected).max():.1e}")
