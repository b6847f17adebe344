"""docs/checker.md shows a real report of each kind."""

import typing
from pathlib import Path

import numpy as np
import pytest

import tilenpu
from tilenpu._errors import FaultKind

HERE = Path(__file__).parent


@pytest.mark.parametrize("kind", typing.get_args(FaultKind))
def test_the_report_is_in_the_manual(kind, monkeypatch):
    monkeypatch.chdir(HERE / "Inputs")
    program = tilenpu.load(Path(f"{kind}.mlir"))
    with tilenpu.device(check=True), pytest.raises(tilenpu.DeviceError) as caught:
        program.launch(1, np.zeros(64, np.float32), np.zeros(64, np.float32))
    assert caught.value.kind == kind
    assert f"```\n{caught.value}\n```" in (HERE.parents[1] / "docs/checker.md").read_text()
