"""The short cuts of printing and loading give what the long way does."""

import subprocess
import sys

import tilenpu_dialects
from tilenpu._driver.source import Source
from tilenpu_dialects import syntax

TEXT = """
func.func @f(%a: i32 loc("a"("k.py":1:2)), %b: i32) {
  tile.print "{0} loc(#loc) "(%a, %b : i32, i32)
  tile.print "{0} loc(#loc) "(%b, %a : i32, i32) loc(callsite("k.py":3:4 at "(k).py":5:6))
  return
}
"""


def test_ops_that_differ_only_in_operands_keep_them_and_their_strings():
    with tilenpu_dialects.context():
        text = syntax.print_op(syntax.parse(TEXT, "in.mlir").operation)
    assert 'tile.print "{0} loc(#loc) "(%arg0, %arg1 : i32, i32)\n' in text
    assert 'tile.print "{0} loc(#loc) "(%arg1, %arg0 : i32, i32)\n' in text


def test_locations_are_removed_from_text():
    with tilenpu_dialects.context():
        module = syntax.parse(TEXT, "in.mlir").operation
        located = syntax.print_op(module, locations=True)
        assert "k.py" in located
        assert syntax.without_locations(located) == syntax.print_op(module)


def test_a_kept_module_is_its_text_and_is_given_out_once():
    with tilenpu_dialects.context():
        source = Source.from_module(syntax.parse(TEXT, "in.mlir").operation)
        kept, parsed = source.parse(), source.parse()
        assert kept.operation != parsed.operation
        for module in (kept, parsed):
            assert syntax.print_op(module.operation, locations=True) == source.text


def test_only_the_dialects_in_the_text_are_imported():
    code = f"""
import sys, tilenpu_dialects
from tilenpu_dialects import syntax
with tilenpu_dialects.context():
    syntax.parse({TEXT!r}, "in.mlir")
print(*(name for name in tilenpu_dialects.DIALECTS if "tilenpu_dialects." + name in sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "hacc tile\n"
