import re

import pytest

from tilenpu._corpus.cases import CASES


def test_every_kernel_is_right_on_a_chip_from_a_file(command, tmp_path):
    (chip := tmp_path / "big.toml").write_text('base = "Ascend910B1"\nub_size = "1 MiB"')
    status, output = command(f"corpus --target={chip}")
    assert status == 0
    assert re.findall(r"(?m)^(\w+) +[\d,]+$", output) == list(CASES)
    assert "on big.toml" in output


def test_leaving_a_pass_out_costs_cycles(command):
    status, output = command("corpus convolve --without hivm-mark-multi-buffer")
    assert status == 0
    assert re.search(r"convolve +[\d,]+ +[\d,]+ +\+[1-9]\d+\.\d%\n", output)


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        ("tile-simplify=wrong-scale{factor=3}", "values of the output are wrong"),
        ("hivm-inject-sync=wrong-drop{ops=set_flag,wait_flag}", "race"),
        ("tile-fold-grid=wrong-segfault", "Segmentation fault"),
    ],
)
def test_a_wrong_pass_fails(command, edit, reason):
    status, output = command(f"corpus rms_norm --load-pass-plugin=wrong.py --insert-after={edit}")
    assert status == 1
    assert "FAILS" in output
    assert reason in output
