"""Files that override a kernel's stages, and the patches that our backend makes to Triton."""

from types import SimpleNamespace

import numpy as np
import pytest
import triton
import triton.language as tl
from triton.compiler import compiler

import tilenpu
from tilenpu._adapters import patches
from tilenpu._support.errors import Error


def mark(out):
    tl.store(out + tl.arange(0, 8), 1.0)


@pytest.fixture
def run(launch):
    def run(**keywords):
        out = np.zeros(8, np.float32)
        launch(triton.jit(mark), out, **keywords)  # anew, as in another process
        return out[0]

    return run


@pytest.fixture
def dump(run, tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    with monkeypatch.context() as dumping:
        dumping.setenv("TRITON_KERNEL_DUMP", "1")
        dumping.setenv("TRITON_DUMP_DIR", str(tmp_path / "dump"))
        assert run() == 1
    monkeypatch.setenv("TRITON_OVERRIDE_DIR", str(tmp_path / "dump"))
    [folder] = (tmp_path / "dump").iterdir()
    return folder


def edit(file, old, new):
    file.write_text(file.read_text().replace(f"{old}.000000e+00", f"{new}.000000e+00"))


@pytest.mark.parametrize("stage", ["ttir", "tile", "hivm"])
def test_an_edit_runs_while_overriding_is_on(run, dump, monkeypatch, stage):
    monkeypatch.setenv("TRITON_KERNEL_OVERRIDE", "1")
    for later in ("tile", "hivm") if stage == "ttir" else ():
        (dump / f"mark.{later}").unlink()
    edit(dump / f"mark.{stage}", 1, 5)
    assert run() == 5
    edit(dump / f"mark.{stage}", 5, 7)
    assert run() == 7
    monkeypatch.delenv("TRITON_KERNEL_OVERRIDE")
    assert run() == 1


def test_the_later_of_two_edits_wins_and_says_so(run, dump, monkeypatch):
    monkeypatch.setenv("TRITON_KERNEL_OVERRIDE", "1")
    edit(dump / "mark.tile", 1, 5)
    edit(dump / "mark.hivm", 1, 7)
    with pytest.warns(UserWarning, match=r"mark\.hivm replaces what .*mark\.tile gave"):
        assert run() == 7


def test_the_keyword_and_a_malformed_file(run, dump):
    edit(file := dump / "mark.hivm", 1, 5)
    assert run(ir_override=str(file)) == 5
    file.write_text("\noops")
    with pytest.raises(tilenpu.CompileError, match=r"mark\.hivm:2:"):
        run(ir_override=str(file))


def test_other_backends_get_tritons_own_answers(run, dump, monkeypatch):
    run(ir_override=str(dump / "mark.tile"))  # both patches are in place
    assert triton.runtime.cache.triton_key.__module__ == "triton.runtime.cache"
    monkeypatch.setattr(triton.runtime.cache, "triton_key", lambda: "stock")
    other = SimpleNamespace(hash=lambda: "other")
    assert compiler.get_cache_key(other, other, other, env_vars={}).startswith("stock-other")
    assert compiler.parse(str(dump / "mark.tile"), "tile", object()) is None


def test_every_listed_name_exists():
    pytest.importorskip("torch")
    names = [*patches.CONFINED, *patches.PROCESS_WIDE, *patches.PRIVATE_USES]
    assert [name for name in names if not patches.exists(name)] == []


def test_an_untested_version_warns_or_is_refused(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(torch, "__version__", "9.0.0")
    with pytest.warns(UserWarning, match="but this is torch 9.0.0"):
        patches.check_versions()
    monkeypatch.delattr(torch.autograd, "_engine_run_backward")
    with pytest.raises(Error, match=r"torch 9\.0\.0 lacks .*_engine_run_backward"):
        patches.check_versions()


def test_a_chip_file_in_launches_and_in_tuning(tmp_path):
    @triton.jit
    def fill(out, BLOCK: tl.constexpr):
        tl.store(out + tl.arange(0, BLOCK), tl.load(out + tl.arange(0, BLOCK)) + 1)

    out, chip = np.zeros(2**16, np.float32), tmp_path / "chip.toml"
    chip.write_text('base = "Ascend910B1"\nub_size = "1 MiB"')
    with tilenpu.device(chip, check=True):
        fill[(1,)](tilenpu.asarray(out), BLOCK=2**16, split_tiles=False)
    np.testing.assert_array_equal(out, 1)
    space = {"BLOCK": [2**16], "split_tiles": [False]}
    assert tilenpu.tune(fill, (1,), [tilenpu.asarray(out)], space, target=chip, workers=1).best
    chip.write_text('base = "Ascend910B1"')
    with tilenpu.device(chip), pytest.raises(triton.OutOfResources):
        fill[(1,)](tilenpu.asarray(out), BLOCK=2**16, split_tiles=False)
