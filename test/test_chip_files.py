import dataclasses
import subprocess

import numpy as np
import pytest

import tilenpu
from tilenpu import CompileError, DeviceError
from tilenpu._driver.vendor import tool_folder
from tilenpu._targets import Target
from tilenpu._targets.timing_figures import timing_of

BIG = 'base = "Ascend910B1"\nname = "big UB"\nub_size = "512 KiB"\n'
COUNT = 100_000  # of f32, which is twice the UB of a 910B
DOUBLE = f"""func.func @k(%x: memref<?xf32>, %y: memref<?xf32>) attributes {{tile.kernel}} {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a = tile.load %x[%c0] strides[%c1] : memref<?xf32> -> tensor<{COUNT}xf32>
  %b = arith.addf %a, %a : tensor<{COUNT}xf32>
  tile.store %b, %y[%c0] strides[%c1] : tensor<{COUNT}xf32>, memref<?xf32>
  return
}}"""


@pytest.fixture
def chip(tmp_path):
    (path := tmp_path / "chip.toml").write_text(BIG)
    return path


def doubles(program, target=None):
    x, y = np.arange(COUNT, dtype=np.float32), np.zeros(COUNT, np.float32)
    with tilenpu.device(target, check=True, timing=True):
        launch = program.launch(1, x, y)
    np.testing.assert_array_equal(y, 2 * x)
    return launch


def test_the_compiler_and_the_simulator_have_the_larger_ub(chip):
    with pytest.raises(CompileError, match="UB"):
        tilenpu.compile(DOUBLE, split_tiles=False)
    program = tilenpu.compile(DOUBLE, chip, split_tiles=False)
    assert "on big UB" in doubles(program).report()
    with pytest.raises(DeviceError, match="out-of-bounds"):
        doubles(program, "Ascend910B1")


def test_every_way_to_give_a_chip(chip, monkeypatch):
    made = dataclasses.replace(Target.of("Ascend910B1"), name="big UB", ub_size=2**19)
    for given in (chip, str(chip), made, made.spelling):
        with tilenpu.device(given) as device:
            assert device.target == made
    monkeypatch.setenv("TILENPU_TARGET", str(chip))
    assert tilenpu.compile(DOUBLE).target == made.spelling


def test_what_is_printed_or_saved_needs_no_file(chip, tmp_path):
    chip.write_text(BIG + "[timing]\ndma.to_ub.rate = 10.1\ndma.packs_rows = true\n")
    program = tilenpu.compile(DOUBLE, chip, split_tiles=False)
    program.save(tmp_path / "k.tnpu")
    chip.unlink()
    cycles = doubles(program, program.target).cycles
    assert cycles > 4 * COUNT / 10.1
    for again in (
        tilenpu.load(tmp_path / "k.tnpu"),
        tilenpu.load(program.ir("hivm")),
        tilenpu.compile(program.ir("tile"), split_tiles=False),
    ):
        assert (again.target, doubles(again).cycles) == (program.target, cycles)
        x = np.ones(COUNT, np.float32)
        again.launch(1, x, x)  # which compiles once more
        np.testing.assert_array_equal(x, 2)
    assert "tilenpu.chip" not in tilenpu.compile(program.ir("tile"), "Ascend910B1").ir("hivm")


@pytest.mark.skipif(tool_folder() is None, reason="needs ascendnpu-ir")
@pytest.mark.parametrize("base", ["Ascend910B1", "Ascend910_9391"])
def test_the_vendor_reads_the_base_part(chip, base):
    chip.write_text(BIG.replace("Ascend910B1", base) + "timing.memory.hbm_rate = 900.5")
    text = tilenpu.compile(DOUBLE, chip).ir("hivm")
    output = subprocess.check_output([tool_folder() / "bishengir-opt"], input=text, text=True)
    assert f'#hacc.target<"{base}">' in output


def test_the_cache_follows_the_contents(chip):
    tilenpu.compile(DOUBLE, chip, split_tiles=False)
    chip.write_text(BIG.replace("512", "256"))
    with pytest.raises(CompileError, match="UB"):
        tilenpu.compile(DOUBLE, chip, split_tiles=False)


def test_another_clock_leaves_the_memory_as_fast(chip):
    chip.write_text(BIG + "timing.megahertz = 925")
    half, full = timing_of(Target.of(chip)), timing_of(Target.of("Ascend910B1"))
    assert half.memory.hbm_rate == pytest.approx(2 * full.memory.hbm_rate)


def test_as_windows_saves_it(chip):
    clean = Target.of(chip)
    chip.write_bytes(BIG.replace("\n", "\r\n").encode("utf-8-sig"))
    assert Target.of(chip) == clean


@pytest.mark.parametrize(
    ("rest", "line", "cause"),
    [
        (b"ub_size = = 3", 3, "invalid TOML"),
        (b"ub_size = 256 KiB", 3, "invalid TOML"),
        (b"name = 'open", 3, "invalid TOML"),
        (b"base = 'Ascend950'\n", 3, "invalid TOML: Cannot overwrite"),
        (b"\nub_sise = 4096", 4, "unknown key 'ub_sise'; did you mean 'ub_size'"),
        (b"family = '950'", 3, "'family' comes with the base part"),
        (b"ub_size = true", 3, "'ub_size' must be a number of bytes"),
        (b"ub_size = [\n1]", 3, "'ub_size' must be a number of bytes"),
        (b"cube_cores = 2.5", 3, "'cube_cores' must be a whole number"),
        (b"cube_cores = 0", 3, "must be from 1 to 256"),
        (b"ub_size = '1 GiB'", 3, "must be from 4096 to 16777216 bytes"),
        (b"ub_size = 200001", 3, "must be a multiple of 32"),
        (b"name = 'Ascend910B4'", 3, "another of the vendor's parts"),
        (b"name = '<b>'", 3, "'name' must be a string of"),
        (b"timing = 3", 3, "must be a table"),
        (b"[timing.dma]\nstore.rate = 1\nto_ub.rate = 0", 5, "to_ub.rate' must be a number from"),
        (b"timing.scalar.cache_line = 48", 3, "must be a power of two"),
        (b"timing.sync.flag = nan", 3, "must be a number from 0"),
        (b"timing.memory.hbm_rat = 1", 3, "did you mean 'memory.hbm_rate'"),
        (b"# Gr\xf6\xdfe", 3, "UTF-8, but has the byte 0xf6"),
        pytest.param(b"a = " + b"[" * 9000, 3, "too long or too deep", id="deep"),
        pytest.param(b"#" * 70_000, 3, "larger than the limit of 64 KiB", id="large"),
    ],
)
def test_a_malformed_file(chip, rest, line, cause):
    chip.write_bytes(b"# ub_size, rate, name\nbase = 'Ascend910B1'\n" + rest)
    with pytest.raises(CompileError, match=cause) as caught:
        tilenpu.compile(DOUBLE, chip)
    assert (caught.value.file, caught.value.line) == (str(chip), line)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", r"toml:1:1: error: a chip needs 'base'"),
        ("\nbase = 'Ascend910b1'", r"toml:2:1: error: unknown target .* 'Ascend910B1'"),
        ("base = 'Ascend950'\nub_size = 32768", r"toml:2:1: error: .* the threads' cache"),
    ],
)
def test_a_wrong_base(chip, text, cause):
    chip.write_text(text)
    with pytest.raises(CompileError, match=cause):
        Target.of(chip)


def test_other_bad_chips():
    with pytest.raises(CompileError, match=r"cannot read the chip file gone\.toml: No such"):
        Target.of("gone.toml")
    with pytest.raises(CompileError, match="'ub_size' must be from"):
        Target.of(dataclasses.replace(Target.of("Ascend910B1"), ub_size=-1))
    header = 'hacc.target = #hacc.target<"Ascend910B1">, tilenpu.chip = {ub_size = [1]}'
    with pytest.raises(CompileError, match=r":1:1: error: in tilenpu\.chip: 'ub_size' must be"):
        tilenpu.compile(f"module attributes {{{header}}} {{\n{DOUBLE}\n}}")
