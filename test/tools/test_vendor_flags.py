import re
import subprocess
import sys
from pathlib import Path

import pytest

from tilenpu._driver.vendor import tool_folder
from tilenpu_tools.compile import main

ROWS = Path(__file__).parents[1] / "plugins" / "Inputs" / "rows.mlir"


@pytest.fixture
def compile_with(monkeypatch, capfd):
    def run(*flags):
        monkeypatch.setattr(sys, "argv", ["tilenpu-compile", *flags, str(ROWS), "--emit=hivm"])
        assert main() == 0
        return capfd.readouterr()

    return run


@pytest.mark.skipif(tool_folder() is None, reason="needs ascendnpu-ir")
@pytest.mark.parametrize("tool", ["bishengir-compile", "bishengir-compile-a5"])
def test_every_flag_of_the_vendor_is_accepted(compile_with, tool):
    listing = subprocess.check_output([tool_folder() / tool, "--help"], text=True)
    sections = re.findall(
        r"^(?:BiSheng|Options Shared).*:\n((?:(?: .*)?\n)+)", listing, re.MULTILINE
    )
    names = set(re.findall(r"^  (--[\w-]+)", "".join(sections), re.MULTILINE))
    assert len(names) > 50
    compile_with("--target=Ascend950", *(f"{name}=1" for name in names - {"--target"}))


def test_a_value_may_be_the_next_word(compile_with):
    assert compile_with("-block-dim", "4").err.endswith("--block-dim changes nothing here\n")


@pytest.mark.parametrize(
    ("flag", "gone"),
    [
        ("--disable-hivm-auto-inject-sync", "set_flag"),
        ("--enable-auto-multi-buffer=false", "select"),
    ],
)
def test_honoured(compile_with, flag, gone):
    assert gone in compile_with().out
    output, errors = compile_with(flag, "--bishengir-print-ir-after=hivm-plan-memory-regbase")
    assert gone not in output
    assert errors.startswith("// -----// IR Dump After hivm-plan-memory ")
