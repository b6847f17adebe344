import numpy as np
import pytest

from tilenpu._support.errors import Error
from tilenpu_tools._arguments import format_array, parse_argument


@pytest.mark.parametrize(
    ("word", "value"), [("3", 3), (" -1e-3", -0.001), ("2.0", 2.0), ("true", True), ("inf", np.inf)]
)
def test_scalars(word, value):
    assert (parse_argument(word), type(parse_argument(word))) == (value, type(value))


@pytest.mark.parametrize(
    ("word", "printed"),
    [
        ("2x2xf32", "2x2xf32 = [[0, 0], [0, 0]]"),
        ("0xi8", "0xi8 = []"),
        ("3xbf16=1.5", "3xbf16 = [1.5, 1.5, 1.5]"),
        ("3xi1=1,0", "3xi1 = [1, 0, 1]"),
        ("3xi32=arange:5", "3xi32 = [5, 6, 7]"),
        ("3xf16=arange:1:-0.5", "3xf16 = [1, 0.5, 0]"),
        ("1xu64=18446744073709551615", "1xu64 = [18446744073709551615]"),
    ],
)
def test_generated_arrays(word, printed):
    assert format_array(parse_argument(word)) == printed


def test_random_arrays_depend_only_on_the_seed():
    first, again, other = map(parse_argument, ["9xf32=random:1", "9xf32=random:1", "9xf32=random"])
    assert first.tolist() == again.tolist() != other.tolist()


def test_a_file_in_any_layout(tmp_path):
    np.save(tmp_path / "x.npy", np.asfortranarray([[1, 2], [3, 4]], ">i4"))
    array = parse_argument(str(tmp_path / "x.npy"))
    assert array.tobytes() == np.array([1, 2, 3, 4], np.int32).tobytes()


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("four", "not a number"),
        ("4xf33", "the element types are"),
        ("99999999999999xf32", "does not fit in memory"),
        ("4xi8=300", "out of bounds"),
        ("4xi32=0.5", "only whole numbers"),
        ("2xf32=1,2,3", "3 values do not fit"),
    ],
)
def test_bad_arguments(word, message):
    with pytest.raises(Error, match=message):
        parse_argument(word)


def test_a_file_with_a_damaged_header(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(3))
    (tmp_path / "X.NPY").write_bytes((tmp_path / "x.npy").read_bytes().replace(b"}", b"("))
    with pytest.raises(Error, match=r"cannot read the argument .*EOF"):
        parse_argument(str(tmp_path / "X.NPY"))
