"""Files as other systems and editors write them."""

import os
from pathlib import Path

import pytest

import tilenpu

TEXT = "// Größe, 大小\n" + (Path(__file__).parent / "Inputs/double.mlir").read_text()


def compiled(path, data):
    path.write_bytes(data)
    return tilenpu.compile(path, cache=False).ir("hivm")


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("crlf.mlir", TEXT.replace("\n", "\r\n").encode()),
        ("cr.mlir", TEXT.replace("\n", "\r").encode()),
        ("bom.mlir", TEXT.encode("utf-8-sig")),
        ("unended.mlir", f"{TEXT}// é".encode()),
        ('核 "é".mlir', TEXT.encode()),
        (os.fsdecode(b"latin-\xe9.mlir"), TEXT.encode()),
    ],
    ids=["CRLF", "CR", "BOM", "no final newline", "a name in UTF-8", "a name in Latin-1"],
)
def test_reads_like_a_clean_file(tmp_path, name, data):
    assert compiled(tmp_path / name, data) == compiled(tmp_path / "clean.mlir", TEXT.encode())


@pytest.mark.parametrize(
    ("data", "place"),
    [
        (TEXT.encode("utf-16"), "line 1 has the byte 0xff"),
        ("module {}".encode("utf-16-le"), "line 1 has the byte 0x00"),
        ("\n// Größe".encode("latin-1"), "line 2 has the byte 0xf6"),
        (b"\x89PNG\r\n", "line 1 has the byte 0x89"),
    ],
    ids=["UTF-16", "UTF-16 without a mark", "Latin-1", "binary"],
)
def test_other_encodings_are_named(tmp_path, data, place):
    with pytest.raises(tilenpu.CompileError, match=f"not MLIR text in UTF-8: {place}.*UTF-16"):
        compiled(tmp_path / "other.mlir", data)


def test_columns_count_characters():
    with pytest.raises(tilenpu.CompileError) as caught:
        tilenpu.compile('\ufeff\r\nmodule attributes {a.b = "大小", ?} {}')
    assert (caught.value.line, caught.value.column) == (2, 31)
