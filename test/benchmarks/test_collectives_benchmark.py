"""The benchmark of collectives still runs. It verifies each result, and its times are estimates."""

import importlib
from pathlib import Path

import pytest

pytest.importorskip("torch")
pytest.importorskip("triton")


@pytest.fixture
def module(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    return lambda name: importlib.import_module(f"benchmarks.collectives.{name}")


def test_all_tables(module, capsys):
    module("__main__").main(["--ranks", "2", "--shrink", "1024"])
    tables = capsys.readouterr().out.strip().split("\n\n")
    assert [len(table.splitlines()) - 2 for table in tables] == [1, 6, 9, 3]


def test_a_large_all_reduce_fills_the_links(module):
    _, rate = module("library").bandwidth("All-reduce", 8, "Ascend910B1", 8 << 20)
    assert 0.7 < rate / (7 * 28) < 1


@pytest.mark.parametrize(
    "name", ["all_gather_matmul", "matmul_reduce_scatter", "matmul_all_reduce"]
)
def test_the_cube_overlaps_the_links(module, name):
    where = name, 2, "Ascend910B1", (3072, 1024, 1536)
    apart, fused = (module("library").product(*where, is_fused) for is_fused in (False, True))
    assert fused < 0.95 * apart


def test_the_latency_is_fitted_on_the_remote_read(module):
    boards = module("boards")
    assert boards.remote_read(64 << 10) == pytest.approx(boards.READS[64 << 10] / 50, rel=0.03)
