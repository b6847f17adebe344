"""A file of results that an editor, or a killed process, has left untidy."""

import pytest

from tilenpu._tuning.history import History, Trial


def measure_one(path):
    history = History("problem", {"BLOCK": [1, 2, 3]}, path, seed=0)
    config = history.propose(in_order=True)
    history.record(Trial(config, 10.0 * config["BLOCK"]))
    return sorted(trial.microseconds for trial in history.trials)


@pytest.mark.parametrize(
    "change",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.rstrip(),
        lambda data: data + b"\n\n",
        lambda data: data + b'{"op_code":4,"wor',
    ],
    ids=["CRLF", "BOM", "no final newline", "blank lines", "half a line"],
)
def test_no_result_is_lost(tmp_path, change):
    path = tmp_path / "results"
    measure_one(path)
    path.write_bytes(change(path.read_bytes()))
    assert measure_one(path) == [10, 20]
    assert measure_one(path) == [10, 20, 30]


def test_damage_is_named_and_the_file_is_kept(tmp_path):
    path = tmp_path / "results"
    measure_one(path)
    path.write_bytes(damaged := path.read_bytes().replace(b"\n{", b"\n<", 1))
    with pytest.raises(ValueError, match=r"entry 2 of .* is damaged"):
        measure_one(path)
    assert path.read_bytes() == damaged
