"""The comment that says how emitted Ascend C is launched."""

from dataclasses import replace

import pytest

import tilenpu
from tilenpu._hivm.abi import Parameter, Signature
from tilenpu._hivm.launch_comment import comment_for, signature_in
from tilenpu_dialects.hacc import ArgType

SIZE = Parameter(None, "i32", None, (), None)
PARAMETERS = (
    Parameter(None, "i8", (None,), (), ArgType.SYNC_BLOCK_LOCK),
    Parameter(None, "i8", (None,), (), ArgType.WORKSPACE),
    Parameter('odd "name"\\\n\u00e9', "f16", (4, None), (None, 1), None),
    Parameter(None, "f32", (), (), None),
    Parameter("n", "i64", None, (), None),
    *[SIZE] * 3,
)
FULL = Signature("kernel", (), PARAMETERS, 2, 24, 96, 4096, 8, 0)


@pytest.mark.parametrize("signature", [FULL, Signature("k", (), (), 1, None, None, 0, 0, 0)])
def test_it_is_read_back(signature):
    found = signature_in(f"// A licence.\n{comment_for(signature)}int x;\n")
    assert replace(found, trace=()) == signature


def test_the_ffts_address_is_left_out():
    ffts = Parameter(None, "i64", None, (), ArgType.FFTS_BASE_ADDRESS)
    assert comment_for(replace(FULL, parameters=(ffts, *PARAMETERS))) == comment_for(FULL)


def test_other_source_has_none():
    assert signature_in('// Adds.\n#include "kernel_operator.h"\n') is None


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [
        ("at most 24", "at most 0", 3),
        ("and 2 vector", "and 3 vector", 4),
        ("parameter 1", "parameter 2", 9),
        ("i64", "i63", 12),
        ('//   kernel: "kernel"\n', "", 1),
        ("// End of the launch's description.", "int x;", 16),
    ],
)
def test_damage_is_located(old, new, line):
    with pytest.raises(tilenpu.CompileError, match="is damaged") as raised:
        signature_in(comment_for(FULL).replace(old, new), "k.asc")
    assert (raised.value.file, raised.value.line) == ("k.asc", line)
