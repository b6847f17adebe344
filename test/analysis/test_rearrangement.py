"""Where each op says that an element comes from, against NumPy."""

import numpy as np
import pytest

import tilenpu_dialects
from tilenpu._analysis.rearrangement import source_indices
from tilenpu.analysis import Symbolic
from tilenpu_dialects import syntax

SOURCE = np.arange(24).reshape(3, 1, 4, 2)
T = "tensor<3x1x4x2xi32>"


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        (
            f"tile.transpose %x [2, 0, 3, 1] : {T} -> tensor<4x3x2x1xi32>",
            SOURCE.transpose(2, 0, 3, 1),
        ),
        (f"tile.flip %x axis = 2 : {T}", SOURCE[:, :, ::-1]),
        (f"tile.broadcast %x : {T} -> tensor<3x5x4x2xi32>", SOURCE.repeat(5, 1)),
        (f"tile.reshape %x : {T} -> tensor<3x4x1x2xi32>", SOURCE.reshape(3, 4, 1, 2)),
        (f"tile.reshape %x : {T} -> tensor<4x6xi32>", SOURCE.reshape(4, 6)),
        (f"tile.split %x : {T}", SOURCE[..., 1]),
        (
            f"tensor.extract_slice %x[1, 0, 1, 1] [2, 1, 2, 1] [1, 1, 2, 1]"
            f": {T} to tensor<2x2xi32>",
            SOURCE[1:, 0, 1::2, 1],
        ),
    ],
)
def test_source_indices(op, expected):
    results = "%r:2" if "split" in op else "%r"
    with tilenpu_dialects.context():
        module = syntax.parse(f"func.func @f(%x: {T}) {{ {results} = {op}\n return }}", "test")
        *_, view = module.body.operations[0].regions[0].blocks[0].operations[0].results
        for at in np.ndindex(expected.shape):
            found = source_indices(view, list(map(Symbolic.of, at)), lambda n, _: Symbolic.of(n))
            assert SOURCE[tuple(index.number for index in found)] == expected[at]
