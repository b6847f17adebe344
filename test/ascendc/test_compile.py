"""Options, arguments, the cache, and the errors of building Ascend C."""

import ctypes
from pathlib import Path

import numpy as np
import pytest

import tilenpu
from tilenpu._ascendc import compiler
from tilenpu._ascendc.unit import Options, Unit

EXAMPLE = Path(__file__).parents[2] / "examples/add.asc"
EMPTY = "__global__ void run() {}"


def test_arguments_of_every_kind(build, checked):
    program = build("""
struct Tiling { int32_t count; float scale; };
__global__ void run(__gm__ float* out, Tiling given, GM_ADDR inGm, half h, int64_t big, uint8_t u) {
  GET_TILING_DATA_WITH_STRUCT(Tiling, loaded, inGm);
  float all[] = {given.count * given.scale, loaded.count * loaded.scale, h, big >> 40, u};
  for (int i = 0; i < 5; ++i)
    out[i] = all[i];
}""")

    class Tiling(ctypes.Structure):
        _fields_ = (("count", ctypes.c_int32), ("scale", ctypes.c_float))

    record = np.array([(3, 0.5)], "i4,f4")
    for struct in (record[0], record.tobytes(), Tiling(3, 0.5)):
        out = np.zeros(5, np.float32)
        launch = program.launch((1,), out, struct, record, 0.25, -5 << 40, 200)
        assert (launch.name, out.tolist()) == ("run", [1.5, 1.5, 0.25, -5, 200])
    for grid, args, words in [
        (1, (out, b"123", record, 0, 0, 0), "argument 'given' is a struct of 8 bytes, not 3"),
        (1, (out.view("i4"), struct, record, 0, 0, 0), "'out' must have the dtype float32"),
        (1, (out,), "'run' takes 6 arguments"),
        ((1, 2), (), "the grid of Ascend C is one number of blocks"),
        (1 << 16, (out, struct, record, 0, 0, 0), "at most 65535 blocks"),
    ]:
        with pytest.raises(tilenpu.ArgumentError, match=words):
            program.launch(grid, *args)


def test_macros_headers_and_the_choice_of_a_kernel(build, tmp_path):
    (tmp_path / "scale.h").write_text("constexpr int kScale = 10;")
    text = """#include "scale.h"
namespace mine {
template <int N> __global__ void first(int* out) { *out = N * kScale + EXTRA; }
}
__global__ void second(int* out) {}"""
    options = {"defines": {"EXTRA": 4}, "include_dirs": [tmp_path]}
    out = np.zeros(1, np.int32)
    build(text, kernel="mine::first<3>", **options).launch(1, out)
    assert out == 34
    for kernel, words in [
        (None, "has several kernels; the option 'kernel' picks one: first, second"),
        ("third", "has no kernel 'third'"),
        ("first", "'first' is a template"),
    ]:
        with pytest.raises(tilenpu.CompileError, match=words):
            build(text, kernel=kernel, **options)


def test_each_kernel_gets_the_cores_that_its_own_code_needs(tmp_path):
    (path := tmp_path / "several.asc").write_text("""#include "kernel_operator.h"
using namespace AscendC;
namespace mine {
template <typename T, int N = 2> class Matmul final {
public:
  Matmul();
  void LoadData() {}
  void Process();
  int n, m;
};
template <typename T, int N> void Matmul<T, N>::Process() { TQue<TPosition::VECIN, N> queue; }
struct Cube { void Process(); Cube(); int n, m; };
void Cube::Process() {}
Cube::Cube() : n{1}, m{2} { TQue<TPosition::A1, 1> queue; }
}
using Alias = mine::Cube;
extern "C" {
[[maybe_unused]] __attribute__((noinline)) void helper() { TBuf<> buffer; }
__global__ __aicore__ void vector() { mine::Matmul<half> op; op.LoadData(); op.Process(); }
__global__ __aicore__ void cube() { Alias().Process(); }
__global__ __aicore__ void mixed() { helper(); Alias().Process(); }
__global__ __aicore__ void scalar() {}
}
template <typename Op> __global__ __aicore__ void any() { Op().Process(); }""")
    cores = {name: kernel.cores for name, kernel in Unit(path, None, Options()).kernels.items()}
    assert cores == {
        "vector": (0, 1),
        "cube": (1, 0),
        "mixed": (1, 2),
        "scalar": (0, 1),
        "any": (1, 2),
    }


@pytest.mark.parametrize(
    ("line", "error", "words"),
    [
        ("int x = y;", tilenpu.CompileError, "'y' was not declared"),
        ("AscendC::SoftMax(1);", tilenpu.UnsupportedError, "tilenpu has no 'SoftMax'"),
        ("SoftMax(ub<half>(0));", tilenpu.CompileError, "'SoftMax' was not declared"),
        ("Adds(ub<half>(0), ub<half>(0), 1.0f, 8);", tilenpu.CompileError, "conflicting types"),
        ("SetAtomicAdd<double>();", tilenpu.CompileError, "atomics take float"),
        ("if (TILING_KEY_IS(1)) {}", tilenpu.CompileError, "define TILING_KEY_VAR"),
        ("GET_TILING_DATA(data, nullptr);", tilenpu.CompileError, "REGISTER_TILING_DEFAULT"),
        ('#include "absent.h"', tilenpu.CompileError, "absent.h: No such file"),
    ],
)
def test_a_compile_error_is_at_the_users_line(build, line, error, words):
    with pytest.raises(error, match=words) as caught:
        build(f"__global__ void run() {{\nfor (;;) {{\n{line}\n}} }}")
    assert caught.value.trace[0].text == line


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        (EMPTY, {"target": "Ascend950"}, "for the 910B, not for Ascend950PR_9589"),
        (EMPTY, {"num_warps": 4}, "unknown option 'num_warps'; Ascend C takes kernel"),
        (EMPTY, {"defines": ["A"]}, "option 'defines' cannot be"),
        ("void run() {}", {}, "defines no __global__ function"),
        (f"{EMPTY} namespace n {{ __cube__ {EMPTY} }}", {}, "two kernels are named 'run'"),
        ("__global__ __mix__(2, 1) void run() {}", {}, "__mix__ takes"),
        (
            "void absent(); __global__ void run() { absent(); }",
            {},
            "undefined reference to `absent",
        ),
    ],
)
def test_refusal(build, text, options, words):
    with pytest.raises(tilenpu.CompileError, match=words):
        build(text, **options)


def test_a_missing_compiler_is_named(build, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(tilenpu.UnsupportedError, match="the C\\+\\+ compiler 'no-such-compiler'"):
        build(EMPTY)


def test_a_file_as_editors_save_it(tmp_path):
    path = tmp_path / '内核 "a".cpp'
    comment = "// 注释\r\n".encode("gbk")
    path.write_bytes(b"\xef\xbb\xbf" + comment + b"__global__ void run(int* x) {\r\nx[1] = 1;\r\n}")
    with pytest.raises(tilenpu.DeviceError) as caught:
        tilenpu.compile(path).launch(1, np.zeros(1, np.int32))
    assert (caught.value.file, caught.value.line) == (str(path), 3)


def test_the_cache_follows_headers_and_survives_damage(tmp_path, monkeypatch):
    monkeypatch.setenv("TILENPU_CACHE_DIR", str(cache := tmp_path / "cache"))
    (path := tmp_path / "k.asc").write_text('#include "v.h"\n__global__ void k(int* x) { *x = V; }')
    builds, run = [], compiler._run
    monkeypatch.setattr(
        compiler, "_run", lambda *words: builds.append("-c" in words) or run(*words)
    )

    def value_and_builds(value):
        (tmp_path / "v.h").write_text(f"#define V {value}")
        tilenpu.compile(path).launch(1, out := np.zeros(1, np.int32))
        return out[0], sum(builds)

    assert [value_and_builds(value) for value in (1, 1, 2)] == [(1, 1), (1, 1), (2, 2)]
    for entry in cache.iterdir():
        entry.write_bytes(entry.read_bytes()[:-9])
    assert value_and_builds(2) == (2, 3)
    tilenpu.compile(path, cache=False)
    assert sum(builds) == 4


def test_the_profile_names_the_users_lines():
    x, total = np.ones(1 << 17, np.float32), np.zeros(1 << 17, np.float32)
    with tilenpu.device(timing=True):
        launch = tilenpu.compile(EXAMPLE).launch(8, x, x, total, 64)
    assert (total == 2).all()
    assert "add.asc:23" in launch.report()


def test_a_loop_costs_the_ops_in_its_text(build):
    program = build("""
__global__ void run(int* out, int few, int many) {
  int sum = 1;
  for (int i = 0; i < few; ++i) sum += i;
  for (int i = 0; i < many; ++i) sum += i * sum + (i ^ sum) + sum / (i + 1);
  *out = sum;
}""")
    with tilenpu.device(timing=True):
        none, few, many = (
            program.launch(1, np.zeros(1, np.int32), *counts).cycles
            for counts in ((0, 0), (1000, 0), (0, 1000))
        )
    assert 1000 <= few - none < (many - none) / 2
