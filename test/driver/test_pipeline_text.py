import re
from dataclasses import dataclass

import pytest

import tilenpu_dialects
from tilenpu import CompileError
from tilenpu._driver import Pass, option
from tilenpu._driver.passes import registered_passes
from tilenpu._driver.pipeline_text import parse_pass, parse_pipeline, spell_step
from tilenpu._driver.reproducers import reproducer_text, take_pipeline
from tilenpu._driver.vendor import ALIASES


@dataclass(frozen=True)
class Sized(Pass, name="test-sized"):
    """Does nothing. Expects and guarantees nothing."""

    size: int = option(1, "a number")
    label: str = option("", "a name")

    def run(self, module):
        pass


@pytest.fixture(autouse=True)
def _context():
    with tilenpu_dialects.context():
        yield


def test_commas_in_brackets_and_quotes_do_not_split():
    text = "builtin.module( func.func(cse,canonicalize) , test-sized{size=4 label='a, (b'})"
    assert parse_pipeline(text) == ["func.func(cse)", "func.func(canonicalize)", Sized(4, "a, (b")]


def test_empty_pipeline():
    assert parse_pipeline("builtin.module()") == []


def test_function_pass_nests_itself():
    assert parse_pass("affine-loop-normalize", "") == "func.func(affine-loop-normalize)"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cse", "wrapped in 'builtin.module(...)'"),
        ("builtin.module(cse", "unbalanced brackets"),
        ("builtin.module(cse cse)", "expected a pass in the pipeline, but found 'cse cse'"),
        (
            "builtin.module(test-size)",
            "unknown pass or option 'test-size'; did you mean 'test-sized'",
        ),
        ("builtin.module(test-sized{sise=1})", "no option 'sise'; its options are size, label"),
        ("builtin.module(test-sized{size=big})", "takes <int>, not 'big'"),
        ("builtin.module(canonicalize{fast=1})", "no such option fast"),
    ],
)
def test_bad_pipeline(text, message):
    with pytest.raises(CompileError, match=re.escape(message)):
        parse_pipeline(text)


def test_a_name_is_taken_once():
    with pytest.raises(ValueError, match="already a pass named 'test-sized'"):

        class Twin(Pass, name="test-sized"):
            pass


def test_no_pass_hides_one_of_upstream():
    from tilenpu_dialects.mlir import passmanager

    for name in registered_passes():
        with pytest.raises(ValueError, match="does not refer to a registered pass"):
            passmanager.PassManager.parse(f"builtin.module({name})")


@dataclass(frozen=True)
class Typed(Pass, name="test-typed"):
    """Has options whose defaults do not show their types."""

    ratio: float = option(1, "a float")
    sizes: tuple[int, ...] = option((), "a list")
    limit: int | None = option(None, "perhaps a number")

    def run(self, module):
        pass


def test_options_have_their_annotated_types():
    assert parse_pass("test-typed", "ratio=0.5 sizes={1,2} limit=3") == Typed(0.5, (1, 2), 3)


@pytest.mark.parametrize("step", [Typed(), Typed(2.5, (1, -2), 0), Sized(label='a "b\\" {c')])
def test_a_reproducer_keeps_the_options(step):
    text, pipeline = take_pipeline(reproducer_text("module {}", spell_step(step)))
    assert (text.strip(), parse_pipeline(pipeline)) == ("module {}", [step])


def test_each_alias_is_a_pass_of_ours():
    assert set(ALIASES.values()) <= registered_passes().keys() - ALIASES.keys()
