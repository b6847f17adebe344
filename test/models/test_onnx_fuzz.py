"""A seeded slice of the fuzzer, and seeds for the ops that we respell or lower ourselves."""

import runpy
from pathlib import Path

import pytest

FUZZ = runpy.run_path(str(Path(__file__).with_name("onnx_fuzz.py")))
OURS = """AveragePool BitShift ConvInteger ConvTranspose DequantizeLinear DynamicQuantizeLinear
GridSample LpPool MatMulInteger Mod QuantizeLinear ScatterElements ScatterND Tile TopK"""


@pytest.mark.parametrize("seed", range(20))
def test_any_op(seed):
    verdict, reason = FUZZ["verdict_on"](FUZZ["random_graph"](seed), "Ascend910B1")
    assert verdict != "FAILS", reason


@pytest.mark.parametrize("op", OURS.split())
def test_ops_of_ours(op):
    assert FUZZ["verdict_on"](FUZZ["random_graph"](1, f"^{op}$"), "Ascend910B1") == ("agrees", "")
