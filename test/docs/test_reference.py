"""The generated pages are what the sources give, and the pass API's page names all of that API."""

import re
import runpy
from importlib import import_module
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


def test_generated_pages_are_fresh():
    pages = runpy.run_path(str(DOCS / "reference" / "generate.py"))["pages"]()
    stale = [path.name for path, text in pages.items() if path.read_text("utf-8") != text]
    assert not stale, "run python docs/reference/generate.py"


@pytest.mark.parametrize("module", ["analysis", "dialects", "passes", "testing"])
def test_each_public_name_is_documented(module):
    code = " ".join(re.findall("`+([^`]+)`+", (DOCS / "pass-api.md").read_text("utf-8")))
    assert set(import_module(f"tilenpu.{module}").__all__) <= set(re.findall(r"\w+", code))
