"""Beyond each limit of docs/limits.md, input is refused before any work is done on it."""

import io
import re
import zlib
from pathlib import Path

import numpy as np
import pytest

import tilenpu
from tilenpu import CompileError
from tilenpu._support import files, limits

STORE = """func.func @k(%x: memref<1xi1>) {{
  %yes = arith.constant true  %zero = arith.constant 0 : index
  {}
  return
}}"""


def test_the_manual_states_each_limit():
    page = (Path(__file__).parents[1] / "docs/limits.md").read_text()
    stated = re.findall(r"(?m)^\| [^|]+ \| ([\d,]+)( GiB)?", page)
    numbers = [int(number.replace(",", "")) * (2**30 if gib else 1) for number, gib in stated]
    assert numbers == [value for name, value in vars(limits).items() if re.match("[A-Z]", name)]


@pytest.mark.parametrize(
    ("name", "start", "size", "limit"),
    [
        ("big.mlir", b"//", limits.SOURCE_BYTES, "2 GiB"),
        ("big.onnx", b"", limits.SOURCE_BYTES, "2 GiB"),
        ("big.tnpu", files.SAVED_SIGNATURE, limits.SAVED_PROGRAM_BYTES, "64 GiB"),
    ],
)
def test_a_file(tmp_path, name, start, size, limit):
    with (tmp_path / name).open("wb") as sparse:
        sparse.write(start)
        sparse.truncate(size + 1)
    with pytest.raises(CompileError, match=f"{name} is larger than the limit of {limit}"):
        tilenpu.compile(tmp_path / name)
    (tmp_path / name).unlink()


def test_a_pipe(monkeypatch):
    monkeypatch.setattr(limits, "SOURCE_BYTES", 3 * 2**20)
    assert len(files.read_stream(io.BytesIO(bytes(3 * 2**20)), "<stdin>")) == 3 * 2**20
    with pytest.raises(CompileError, match="<stdin> is larger than the limit"):
        files.read_stream(io.BytesIO(bytes(3 * 2**20 + 1)), "<stdin>")


def test_a_saved_program_that_unpacks_to_too_much(monkeypatch, tmp_path):
    data = tilenpu.load(STORE.format("")).to_bytes()
    padded = data[:12] + zlib.compress(zlib.decompress(data[12:]) + b" " * 2**20)
    (tmp_path / "padded.tnpu").write_bytes(padded)
    tilenpu.load(tmp_path / "padded.tnpu")
    monkeypatch.setattr(limits, "SOURCE_BYTES", 2**20)
    with pytest.raises(CompileError, match="damaged"):
        tilenpu.load(tmp_path / "padded.tnpu")


def nested(depth):
    store = "memref.store %yes, %x[%zero] : memref<1xi1>"
    return STORE.format("scf.if %yes { " * (depth - 2) + store + "}" * (depth - 2))


def test_regions_nest_up_to_the_limit():
    x = np.zeros(1, bool)
    tilenpu.load(nested(limits.NESTING)).launch(1, x)
    assert x.all()
    with pytest.raises(CompileError, match="brackets nest deeper than the limit of 100") as caught:
        tilenpu.load(nested(limits.NESTING + 1))
    assert caught.value.line == 3


@pytest.mark.parametrize(("opening", "closing"), ["[]", ("{a = ", "}"), ("tuple<", ">"), ("(", "")])
def test_nesting_that_would_overflow_the_stack(opening, closing):
    with pytest.raises(CompileError, match="brackets nest deeper"):
        tilenpu.load(f"module attributes {{a.b = {opening * 10**5}{closing * 10**5}}} {{}}\n")


def test_brackets_in_strings_and_comments_do_not_nest():
    brackets = "([{<" * 100
    tilenpu.load(STORE.format(f'cf.assert %yes, "{brackets}" // {brackets}'))


def test_a_chain_of_aliases():
    chain = "".join(f"#a{n + 1} = [#a{n}]\n" for n in range(1000))
    with pytest.raises(CompileError, match="aliases nest deeper") as caught:
        tilenpu.load(f"#a0 = []\n{chain}module attributes {{a.b = #a1000}} {{}}")
    assert caught.value.line == 102


def test_a_tile():
    text = f"""tt.func public @k(%x: !tt.ptr<f32>) {{
      %all = tt.splat %x : !tt.ptr<f32> -> tensor<2x{limits.TILE_ELEMENTS}x!tt.ptr<f32>>
      tt.return
    }}"""
    with pytest.raises(CompileError, match="tile has 268435456 elements, which is above") as caught:
        tilenpu.compile(text)
    assert caught.value.line == 2


@pytest.mark.parametrize(
    ("role", "function", "name"),
    [
        ("workspace", "workspace_shape", "the workspace"),
        ("sync_block_lock", "sync_block_lock_num", "the lock buffer"),
    ],
)
def test_the_memory_that_a_launch_allocates(role, function, name):
    program = tilenpu.load(f"""
    func.func @k(%w: memref<?xi8> {{hacc.arg_type = #hacc.arg_type<{role}>}}) {{ return }}
    func.func @size() -> index
        attributes {{hacc.host_func_type = #hacc.host_func_type<infer_{function}_function>}} {{
      %size = arith.constant {limits.WORKSPACE_BYTES // 4} : index
      return %size : index
    }}""")
    with pytest.raises(ValueError, match=f"{name} would take .* above the limit of 32 GiB"):
        program.launch(5)
