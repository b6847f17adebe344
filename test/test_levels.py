"""What a module records about itself: its level, and whether its arguments may overlap."""

import re
from pathlib import Path

import numpy as np
import pytest

import tilenpu
from tilenpu._driver.passes import registered_passes

DOUBLE = """func.func @double(%x: memref<?xf32>, %y: memref<?xf32>) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a = tile.load %x[%c0] strides[%c1] : memref<?xf32> -> tensor<8xf32>
  %b = arith.addf %a, %a : tensor<8xf32>
  tile.store %b, %y[%c0] strides[%c1] : tensor<8xf32>, memref<?xf32>
  return
}"""


def test_each_stage_says_what_it_is():
    program = tilenpu.compile(DOUBLE)
    assert 'tilenpu.level = "tile"' in program.ir("tile")
    assert 'tilenpu.level = "hivm"' in program.ir("hivm")
    assert "tilenpu.arguments_alias" not in program.ir("hivm")


def test_planned_hivm_that_says_it_is_unfinished_is_synchronised():
    planned = re.sub(r".*_flag\[.*\n", "", tilenpu.compile(DOUBLE).ir("hivm"))
    x, y = np.arange(8, dtype="f"), np.zeros(8, "f")
    with tilenpu.device(check=True):
        with pytest.raises(tilenpu.DeviceError, match="race"):
            tilenpu.compile(planned).launch(1, x, y)
        tilenpu.compile(planned.replace('"hivm"', '"unfinished-hivm"')).launch(1, x, y)
    np.testing.assert_array_equal(y, 2 * x)


def test_an_unknown_level_is_refused():
    text = tilenpu.compile(DOUBLE).ir("tile").replace('"tile"', '"tiles"')
    with pytest.raises(tilenpu.CompileError, match=r":1:1: error: 'tilenpu.level' must be one of"):
        tilenpu.compile(text)


def test_aliasing_travels_with_the_printed_module():
    program = tilenpu.compile(DOUBLE, arguments_alias=True)
    assert "tilenpu.arguments_alias" in program.ir("tile")
    assert tilenpu.compile(program.ir("tile")).ir("hivm") == program.ir("hivm")


def test_every_pass_in_the_package_can_be_found_by_name():
    sources = (path.read_text() for path in Path(tilenpu.__file__).parent.rglob("*.py"))
    named = {
        name
        for text in sources
        for name in re.findall(r'^class \w+\(\w+, name="(.+)"', text, re.MULTILINE)
    }
    assert "tile-simplify" in named
    assert named <= set(registered_passes())
