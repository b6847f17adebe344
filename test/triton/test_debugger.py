"""The trap, captures, breakpoints, and assertions under the checker."""

import inspect
import sys

import numpy as np
import pytest
import triton
import triton.language as tl
from numpy.testing import assert_allclose, assert_array_equal

import tilenpu


@pytest.fixture(params=["Ascend910B1", "Ascend950"])
def chip(request):
    return request.param


def arrays(*values, dtype=np.float32):
    return [tilenpu.asarray(np.array(each, dtype)) for each in values]


def line_of(kernel, text):
    lines, first = inspect.getsourcelines(kernel.fn)
    return first + next(i for i, line in enumerate(lines) if text in line)


@triton.jit
def attend(q, k, v, out, lse, rows, keys, GUARD: tl.constexpr):
    """One split of the keys, in two steps. Rows and keys are padded."""
    split, i = tl.program_id(0), tl.arange(0, 16)
    tile = i[:, None] * 16 + i[None, :]
    query = tl.load(q + tile, i[:, None] < rows, 0.0)
    top, total = tl.full([16], -float("inf"), tl.float32), tl.zeros([16], tl.float32)
    acc = tl.zeros([16, 16], tl.float32)
    for start in range(split * 32, tl.minimum(split * 32 + 32, keys), 16):
        seen = start + i < keys
        scores = tl.dot(query, tl.load(k + start * 16 + tile, seen[:, None], 0.0).T)
        scores = tl.where(seen[None, :] & (i[:, None] < rows), scores, -float("inf"))
        new_top = tl.maximum(top, tl.max(scores, 1))
        weights, decay = tl.exp(scores - new_top[:, None]), tl.exp(top - new_top)
        total = total * decay + tl.sum(weights, 1)
        values = tl.load(v + start * 16 + tile, seen[:, None], 0.0)
        acc = acc * decay[:, None] + tl.dot(weights, values)
        top = new_top
    result = acc / total[:, None]
    if GUARD:
        result = tl.where(total[:, None] > 0, result, 0.0)
    tl.store(out + split * 256 + tile, result, i[:, None] < rows)
    tl.store(lse + split * 16 + i, top + tl.log(total), i < rows)


@pytest.fixture
def attention():
    inputs = np.random.default_rng(0).normal(size=(3, 64, 16))
    return [*arrays(*inputs, np.zeros((3, 16, 16)), np.zeros((3, 16))), 5, 50]


def test_the_trap_finds_the_empty_split(chip, attention):
    with tilenpu.device(chip, trap=True) as device, pytest.raises(tilenpu.DeviceError) as caught:
        attend[(3,)](*attention, GUARD=False)
    error = caught.value
    assert (error.kind, error.line) == ("nan", line_of(attend, "acc / total"))
    assert (error.program, error.lane, error.operands) == ((2, 0, 0), (0, 0), (0, 0))
    assert error.notes[-1].trace[0].line == line_of(attend, "tl.store(out")
    assert len(device.launches) == 1
    assert np.isnan(attention[3][2, :5]).all()


def test_padding_and_the_infinities_that_a_kernel_means_do_not_trap(chip, attention):
    with tilenpu.device(chip, trap=True):
        attend[(3,)](*attention, GUARD=True)
    assert_array_equal(attention[4][2, :5], -np.inf)


def test_a_capture_has_a_tile_for_each_pass(chip, attention):
    q, k = attention[:2]
    with (
        tilenpu.device(chip, check=True),
        tilenpu.capture("scores", line_of(attend, "tl.dot(query"), program=1) as scores,
        tilenpu.capture("seen", f"test_debugger.py:{line_of(attend, 'top = new')}", (1,)) as seen,
    ):
        attend[(3,)](*attention, GUARD=True)
    assert_allclose(scores[0][:5], q[:5] @ k[32:48].T, 1e-4, 1e-5)
    assert [each.sum() for each in seen] == [16, 2]
    assert seen[0].dtype == bool


@triton.jit
def normalise(x, out, n):
    i = tl.arange(0, 4)
    logits = tl.load(x + i, i < n, -float("inf"))
    gate = tl.sigmoid(logits * 100)  # overflows on the way, to no harm
    powers = tl.exp(logits)
    tl.store(out + i, powers / tl.sum(powers) + gate * 0, i < n)


@pytest.mark.parametrize(
    ("trap", "logits", "kind", "text", "operands"),
    [
        (True, [-9, 200, 1], "infinity", "tl.exp", (200,)),
        ("nan", [-9, 200, 1], "nan", "tl.store", (np.inf, np.inf)),
        (True, [-9, np.nan, 1], "nan", "tl.load", ()),
    ],
)
def test_the_trap_goes_back_to_the_first(trap, logits, kind, text, operands):
    x, out = arrays(logits, [0] * 3)
    with tilenpu.device(trap=trap):
        normalise[(1,)](*arrays([-9, 2, -np.inf], [np.nan] * 4), 3)
        with pytest.raises(tilenpu.DeviceError) as caught:
            normalise[(1,)](x, out, 3)
    error = caught.value
    assert (error.kind, error.line) == (kind, line_of(normalise, text))
    assert (error.lane, error.operands) == ((1,), operands)


@triton.jit
def add_to(out, value):
    tl.atomic_add(out, value)


def test_an_infinity_that_no_store_explains_is_reported_too():
    with tilenpu.device(trap=True), pytest.raises(tilenpu.DeviceError, match="in argument 'out'"):
        add_to[(2,)](*arrays([0]), 3e38)


def test_a_capture_that_meets_nothing_says_why():
    args = *arrays([1, 2], [0, 0]), 2
    with pytest.raises(tilenpu.Error, match=r"no kernel .* line 1$"), tilenpu.capture("i", 1):
        normalise[(1,)](*args)
    line = line_of(normalise, "tl.arange")
    with pytest.raises(tilenpu.Error, match="it has i, n, out, x"), tilenpu.capture("gate", line):
        normalise[(1,)](*args)


@triton.jit
def halve(x, steps, SIZE: tl.constexpr):
    at = x + tl.program_id(0) * SIZE + tl.arange(0, SIZE)
    tile = tl.load(at)
    while steps > 0:
        tile = tile // 2
        steps -= 1
        if tl.program_id(0) == 1:
            breakpoint()
    tl.store(at, tile)


@pytest.mark.parametrize("size", [4, 1 << 16])
def test_a_breakpoint_has_the_kernels_variables(chip, monkeypatch, size):
    frames = []

    def hook():
        frame = sys._getframe(1)
        frames.append((frame.f_lineno, dict(frame.f_locals)))

    monkeypatch.setattr(sys, "breakpointhook", hook)
    start = np.arange(2 * size) * 4 + 2**31
    [x] = arrays(start, dtype=np.uint32)
    with tilenpu.device(chip):
        halve[(2,)](x, 2, size)
    assert_array_equal(x, start // 4)
    assert [line for line, _ in frames] == [line_of(halve, "breakpoint")] * 2
    first, last = (variables for _, variables in frames)
    assert (first["program_id"], first["SIZE"], first["steps"]) == ((1, 0, 0), size, 1)
    assert_array_equal(first["at"], size + np.arange(size))
    assert_array_equal([first["tile"], last["tile"]], [start[size:] // 2, start[size:] // 4])


@triton.jit
def scale(x, factor):
    value = tl.load(x)
    tl.device_assert(value > 0, "not positive")
    tl.device_print("scaled", value.to(tl.float32) / 3, value * factor)


def test_assertions_are_on_under_the_checker_and_prints_are_exact(chip, capsys):
    with tilenpu.device(chip):
        scale[(1,)](*arrays([-1], dtype=np.int32), 2)
    assert "(operand 0) -0.33333334\n" in capsys.readouterr().out
    with tilenpu.device(chip, check=True):
        scale[(1,)](*arrays([3], dtype=np.int32), 2**30)  # which wraps, as it may
        assert "(operand 0) 1.000000\n" in capsys.readouterr().out
        with pytest.raises(tilenpu.DeviceError, match="not positive"):
            scale[(1,)](*arrays([-1], dtype=np.int32), 2)
