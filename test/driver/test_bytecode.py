import io
import random
from pathlib import Path

import pytest

import tilenpu
import tilenpu_dialects
from tilenpu._driver.bytecode import to_bytecode
from tilenpu._driver.source import Source

KERNEL = Path(__file__).parents[1] / "tools/Inputs/noisy.mlir"


@pytest.fixture
def files():
    """Our bytecode, and MLIR's own of its oldest version."""
    with tilenpu_dialects.context():
        module = Source.decode(KERNEL.read_bytes(), str(KERNEL)).parse().operation
        module.write_bytecode(plain := io.BytesIO(), 0)
        return to_bytecode(module), plain.getvalue()


def test_compiles_as_its_text_does(files, tmp_path):
    for data in files:
        (path := tmp_path / "k.mlirbc").write_bytes(data)
        assert tilenpu.compile(path).ir("hivm") == tilenpu.compile(KERNEL).ir("hivm")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data[:4] + b"\x21" + data[5:], "version 16, .* reads up to version 6"),
        (lambda data: data.replace(b"dialects-v1", b"dialects-v2"), "version 2 of tilenpu's"),
        (lambda data: data[:-9], "its checksum is wrong"),
        (lambda data: data[:6], "it has no header"),
    ],
)
def test_names_the_cause(files, damage, cause):
    with pytest.raises(tilenpu.CompileError, match=f"k.mlirbc:1:1: error: .*{cause}"):
        Source.decode(damage(files[0]), "k.mlirbc")


def test_damage_without_a_checksum_is_no_crash(files):
    chance = random.Random(0)
    for _ in range(3):
        with pytest.raises(tilenpu.CompileError, match=r"version 0, .* is damaged"):
            Source.decode(files[1][: chance.randrange(30, len(files[1]))], "k.mlirbc")
