"""The calibration's quick rows: they still build, and the model still meets them."""

import importlib
import re
from pathlib import Path

QUICK = "lone|vadd|1 core$|empty|small gather|SIMT copy|transpose|1536"


def test_quick_rows_are_within_a_quarter_of_the_measurement(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    calibration = importlib.import_module("benchmarks.calibration.__main__")
    errors = {
        (row.target, row.name): calibration.estimate(row) / row.microseconds - 1
        for row in calibration.ROWS
        if row.split == "fitted" and re.search(QUICK, row.name)
    }
    assert len(errors) > 15
    assert {row: error for row, error in errors.items() if abs(error) > 0.25} == {}
