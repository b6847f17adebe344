"""`library="vendor"`: its values, its faults and its cache. test_cube.py has its products."""

import importlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tilenpu

pytest.importorskip("ascendnpuir")
pytest.importorskip("llvmlite")

ROOT = Path(__file__).parents[2]
BARRIER = "hivm.hir.pipe_barrier[<PIPE_ALL>]"
TYPES = """!tile = memref<8xf32, #ub> !array = memref<?xf32, #gm> \
    !view = memref<8xf32, strided<[?], offset: ?>, #gm>"""


@pytest.fixture
def double(kernel):
    """Doubles eight strided elements of x into y, through a tile at any address."""
    program = kernel(
        "%x: !array, %y: !array, %at: index, %step: index, %out_step: index, %address: i64",
        f"""%tile = hivm.hir.pointer_cast(%address) : !tile
        %from = memref.reinterpret_cast %x to offset: [%at], sizes: [8], strides: [%step] \
            : !array to !view
        %to = memref.reinterpret_cast %y to offset: [%c0], sizes: [8], strides: [%out_step] \
            : !array to !view
        hivm.hir.load ins(%from : !view) outs(%tile : !tile) {BARRIER}
        hivm.hir.vadd ins(%tile, %tile : !tile, !tile) outs(%tile : !tile) {BARRIER}
        hivm.hir.store ins(%tile : !tile) outs(%to : !view)""",
        types=TYPES,
    )

    def run(at=0, step=1, out_step=1, address=0, **watching):
        y = np.zeros(16, np.float32)
        with tilenpu.device(**{"library": "vendor", **watching}) as device:
            program.launch(1, np.arange(32, dtype=np.float32), y, at, step, out_step, address)
        return y, device.launches[0]

    return run


@pytest.mark.parametrize("step", [1, 3])
def test_values_by_bursts_and_by_the_scalar_unit(double, step):
    assert_array_equal(double(2, step, check=True)[0][:8], 2 * np.arange(2, 32, step)[:8])


def test_one_program_runs_under_both_libraries(double):
    """The vendor's takes a strided store from bursts that are 32 bytes apart."""
    assert_array_equal(double(1, out_step=2, library="builtin")[0][::2], 2 * np.arange(1, 9))
    assert_array_equal(double(1, out_step=2)[0][::2], [2] + [np.nan] * 7)


@pytest.mark.parametrize(
    ("arguments", "kind", "line", "message"),
    [
        ({"at": 30}, "out-of-bounds", 5, "reads argument 0 at offsets 30 to 37"),
        ({"at": 30, "step": 2}, "out-of-bounds", 5, "reads argument 0 at offset 32"),
        ({"at": 2**45, "step": 2}, "out-of-bounds", 5, "reads argument 0"),
        ({"at": -(2**48)}, "out-of-bounds", 5, "not in device memory"),
        ({"address": 2**40, "step": 2}, "out-of-bounds", 5, "of UB, which has 196608 bytes"),
        ({"address": -64}, "out-of-bounds", 5, "of UB"),
        ({"out_step": -1}, "misaligned", 7, "at byte 4 of UB, which is not a multiple of 32"),
    ],
)
def test_faults_name_the_users_line(double, arguments, kind, line, message):
    with pytest.raises(tilenpu.DeviceError, match=message) as error:
        double(**arguments)
    assert (error.value.kind, error.value.line) == (kind, line)


def test_a_trap_is_an_error(kernel):
    types = "!a = memref<8xf32, #ub> !b = memref<8xf16, strided<[2]>, #ub>"
    body = """%from = hivm.hir.pointer_cast(%a0) : !a
        %to = hivm.hir.pointer_cast(%a64) : !b
        hivm.hir.vcast ins(%from : !a) outs(%to : !b) round_mode = <odd>"""
    program = kernel("", body, types=types)
    with tilenpu.device(library="vendor"), pytest.raises(tilenpu.DeviceError, match="traps in"):
        program.launch(1)


def test_an_instruction_past_its_limits_is_an_error(kernel):
    types = "!rows = memref<20000x8xf16, #gm> !l1 = memref<1x1250x16x16xf16, #l1>"
    body = """%to = hivm.hir.pointer_cast(%a0) : !l1
        hivm.hir.nd2nz {dst_continuous} ins(%x : !rows) outs(%to : !l1)"""
    program = kernel("%x: !rows", body, "AIC", types)
    message = "a number of rows of 20000, but the chip takes 0 to 16384"
    with tilenpu.device(library="vendor"), pytest.raises(tilenpu.DeviceError, match=message):
        program.launch(1, np.zeros((20000, 8), np.float16))


@pytest.mark.parametrize(
    ("name", "kind", "line"), [("race", "race", 11), ("uninitialized", "uninitialized", 12)]
)
def test_the_checker_sees_its_instructions(name, kind, line):
    program = tilenpu.load(Path(__file__).parent / "Inputs" / f"{name}.mlir")
    with tilenpu.device(library="vendor", check=True), pytest.raises(tilenpu.DeviceError) as error:
        program.launch(1, np.ones(64, np.float32), np.ones(64, np.float32))
    assert (error.value.kind, error.value.line) == (kind, line)


def test_the_timing_model_sees_its_instructions(double):
    built_in, vendors = (double(library=name, timing=True)[1] for name in ("builtin", "vendor"))
    assert vendors.cycles == pytest.approx(built_in.cycles, rel=0.1)
    assert "hivm.hir.vadd" in vendors.report()


def test_prints_stay_built_in(kernel, capsys):
    body = f"""%tile = hivm.hir.pointer_cast(%a0) : memref<2xi32, #ub>
        hivm.hir.varange offset[%c41] strides[%c1] outs(%tile : memref<2xi32, #ub>) {BARRIER}
        hivm.hir.debug {{debugtype = "print", hex = false, prefix = "n"}} %tile
            : memref<2xi32, #ub>"""
    with tilenpu.device(library="vendor"):
        kernel("", body).launch(1)
    assert [line[-3:] for line in capsys.readouterr().out.splitlines()] == ["n41", "n42"]


def test_an_op_that_the_library_lacks_is_named(kernel):
    body = """%from = hivm.hir.pointer_cast(%a0) : memref<8xi16, #ub>
        %to = hivm.hir.pointer_cast(%a64) : memref<8xi32, #ub>
        hivm.hir.vcast ins(%from : memref<8xi16, #ub>) outs(%to : memref<8xi32, #ub>)"""
    message = "'hivm.hir.vcast' to a call of vcast_int16_t_to_int32_t_1d_with_mode"
    with tilenpu.device(library="vendor"), pytest.raises(tilenpu.UnsupportedError, match=message):
        kernel("", body).launch(1)


def test_a_mixed_kernel_from_triton():
    pytest.importorskip("triton")
    from tilenpu._corpus.cases import CASES

    case = CASES["attention"](np.random.default_rng(0))
    out = np.zeros_like(case.expected)
    with tilenpu.device(library="vendor", check=True):
        case.kernel[case.grid](*map(tilenpu.asarray, (*case.inputs, out)), *case.sizes)
    assert_allclose(out, case.expected, case.tolerance, case.tolerance)


def test_where_it_cannot_run(double, mixed, monkeypatch):
    with pytest.raises(tilenpu.Error, match="choose 'builtin' or 'vendor'"):
        double(library="theirs")
    on_950 = mixed("", "", "", target="Ascend950PR_9589")
    with tilenpu.device(library="vendor"), pytest.raises(tilenpu.Error, match="only for the 910B"):
        on_950.launch(1)
    monkeypatch.setitem(sys.modules, "llvmlite", None)
    with pytest.raises(tilenpu.UnsupportedError, match=r"pip install \"\.\[vendor\]\""):
        double()


def test_a_damaged_cache_is_built_again(tmp_path):
    """In new processes, as each keeps what it has loaded. The cube's bitcode is quick to read."""
    source = tmp_path / "fill.mlir"
    source.write_text(
        """!l1 = memref<16xf16, #hivm.address_space<cbuf>>
        func.func @fill() attributes {hacc.entry, hivm.func_core_type = #hivm.func_core_type<AIC>} {
          %far = arith.constant 1048576 : i64
          %zero = arith.constant 0.0 : f16
          %to = hivm.hir.pointer_cast(%far) : !l1
          hivm.hir.vbrc ins(%zero : f16) outs(%to : !l1)
          return
        }"""
    )
    cache = tmp_path / "cache"

    def start():
        command = ["tilenpu-run", source, "--library=vendor"]
        environment = os.environ | {"TILENPU_CACHE_DIR": str(cache)}
        return subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True)

    def built():
        return {
            entry: entry.read_bytes() for entry in cache.iterdir() if b"CBUF" in entry.read_bytes()
        }

    for process in [start(), start()]:
        assert "writes bytes [1048576, 1048608) of L1" in process.communicate()[1]
    ((entry, whole),) = built().items()
    entry.write_bytes(whole[:-200] + bytes(200))
    assert "writes bytes [1048576, 1048608) of L1" in start().communicate()[1]
    assert built() == {entry: whole}


@pytest.fixture
def benchmark(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    return lambda name: importlib.import_module(f"benchmarks.library.{name}")


def test_the_checker_reports_every_form_that_the_library_gets_wrong(benchmark):
    forms, judge = benchmark("forms"), benchmark("judge")
    verdicts = {
        (family, seed): judge.verdict(forms.form_of(family, seed))
        for family in forms.FAMILIES
        for seed in range(1, 6)
    }
    assert {form: why for form, (kind, why) in verdicts.items() if kind == "differs"} == {}
    kinds = [kind for kind, _ in verdicts.values()]
    assert kinds.count("same") > len(kinds) / 2
    assert kinds.count("reported") > 5


def test_built_in_ops_cost_what_the_library_issues_for_them(benchmark):
    sampled = list(benchmark("costs").cases())[::9]
    for ask in ("cycles", "holds_scalar_unit"):
        built_in, vendors = (
            {case.name: float(getattr(case, ask)(library)) for case in sampled}
            for library in ("builtin", "vendor")
        )
        assert built_in == pytest.approx(vendors, rel=0.2)


@pytest.mark.parametrize(("kind", "type"), [("sum", "i32"), ("prod", "f16"), ("xori", "i16")])
@pytest.mark.parametrize("length", [3, 9, 17])
def test_short_reductions_stay_within_their_scratch(benchmark, kind, type, length):
    judge = benchmark("judge")
    row, result = (judge.Tile(type, (size,), (1,), values=(1, 1.2)) for size in (length, 1))
    text = f"vreduce <{kind}> {{ins}} {{outs}} {{temp}} reduce_dims = [0]"
    assert judge.verdict(judge.Form(text, (row,), (result,), 0.05)) == ("same", "")


def test_the_speed_benchmark_runs(benchmark, capsys):
    pytest.importorskip("torch")
    assert benchmark("__main__").main(["speed", "-k", "^matmul$", "--small"]) == 0
    assert "| matmul |" in capsys.readouterr().out
