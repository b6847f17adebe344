"""The cube's API and the Matmul object against NumPy, with the checker on."""

import itertools

import ml_dtypes
import numpy as np
import pytest

import tilenpu
from tilenpu._ascendc.application import Application
from tilenpu._ascendc.unit import Options, Unit
from tilenpu._profile.page import profile_page

rng = np.random.default_rng(0)

TYPES = {
    "half, float": (np.float16, np.float32),
    "bfloat16_t, float": (ml_dtypes.bfloat16, np.float32),
    "float, float": (np.float32, np.float32),
    "int8_t, int32_t": (np.int8, np.int32),
}
MATMUL = """
#include "lib/matmul_intf.h"
template <typename T, TPosition Position = TPosition::GM>
using In = MatmulType<Position, CubeFormat::ND, T>;
"""


def matrix(shape, dtype):
    return rng.integers(-4, 5, shape).astype(dtype)


def tiling(m, n, k, single, base):
    words = np.zeros(50, np.int32)
    words[:11] = 1, m, n, k, k, *single, k, *base
    words[15] = 1  # It has a bias.
    return words


@pytest.mark.parametrize("types", TYPES)
def test_matmul_on_the_cube_alone(build, checked, types):
    program = build(
        f"""#define ASCENDC_CUBE_ONLY {MATMUL}
template <typename T, typename S>
__global__ __aicore__ void run(GM_ADDR a, GM_ADDR b, GM_ADDR bias, GM_ADDR c, TCubeTiling tiling,
                               bool transposesA, bool transposesB) {{
  TPipe pipe;
  Matmul<In<T>, In<T>, In<S>> product;
  REGIST_MATMUL_OBJ(&pipe, GetSysWorkSpacePtr(), product, &tiling);
  product.SetWorkspace(gm<S>(c));
  product.SetHF32(false);
  product.SetTensorA(gm<T>(a), transposesA);
  product.SetTensorB(gm<T>(b), transposesB);
  product.SetBias(gm<S>(bias));
  product.IterateAll(gm<S>(c));
  product.DisableBias();
  product.IterateAll(gm<S>(c), 1);
}}""",
        kernel=f"run<{types}>",
    )
    factor, result = TYPES[types]
    shapes = [(1, 5, 3, (16, 16, 16)), (70, 100, 333, (48, 64, 32)), (128, 256, 96, (128, 256, 64))]
    for (m, n, k, base), flips in itertools.product(shapes, itertools.product([0, 1], [0, 1])):
        a, b, bias = matrix((m, k), factor), matrix((k, n), factor), matrix(n, result)
        stored = [each.T.copy() if flip else each for each, flip in zip((a, b), flips, strict=True)]
        c = np.zeros((m, n), result)
        program.launch(1, *stored, bias, c, tiling(m, n, k, (m, n), base), *flips)
        np.testing.assert_array_equal(c, 2 * a.astype(result) @ b.astype(result) + bias)


def test_vector_cores_take_tiles_of_a_matmul(build, checked):
    program = build(f"""{MATMUL}
__global__ __aicore__ void run(GM_ADDR a, GM_ADDR b, GM_ADDR c, TCubeTiling tiling) {{
  TPipe pipe;
  Matmul<In<half>, In<half>, In<float, TPosition::VECIN>> product;
  REGIST_MATMUL_OBJ(&pipe, GetSysWorkSpacePtr(), product, &tiling);
  TQue<TPosition::VECOUT, 1> tiles;
  pipe.InitBuffer(tiles, 2, 16 * 64 * sizeof(float));
  int row = GetBlockIdx() * 32;
  product.SetTensorA(gm<half>(a)[row * tiling.Ka]);
  product.SetTensorB(gm<half>(b));
  for (; product.Iterate(); row += 16) {{
    auto tile = tiles.AllocTensor<float>();
    product.GetTensorC(tile, 0, true);
    Relu(tile, tile, 16 * 64);
    tiles.EnQue(tile);
    DataCopy(gm<float>(c)[row * 64], tiles.DeQue<float>(), 16 * 64);
    tiles.FreeTensor(tile);
  }}
}}""")
    a, b = matrix((192, 80), np.float16), matrix((80, 64), np.float16)
    c = np.zeros((192, 64), np.float32)
    checked.timing = True
    launch = program.launch(3, a, b, c, tiling(192, 64, 80, (32, 64), (16, 64, 32)))
    np.testing.assert_array_equal(c, np.maximum(a.astype("f") @ b.astype("f"), 0))
    assert launch.cycles > 0


def test_ragged_rows_of_a_matmul_are_padded_in_ub(build, checked):
    program = build(f"""{MATMUL}
__global__ __mix__(1, 1) void run(GM_ADDR a, GM_ADDR b, GM_ADDR c, TCubeTiling tiling, int way) {{
  TPipe pipe;
  Matmul<In<half>, In<half>, MatmulType<TPosition::VECIN, CubeFormat::ND_ALIGN, float>> aligned;
  Matmul<In<half>, In<half>, In<float, TPosition::VECIN>> dense;
  REGIST_MATMUL_OBJ(&pipe, GetSysWorkSpacePtr(), aligned, &tiling, dense, &tiling);
  auto multiply = [=](auto& product, auto result) {{
    product.SetTensorA(gm<half>(a));
    product.SetTensorB(gm<half>(b));
    product.IterateAll(result);
  }};
  if (way == 0) multiply(aligned, ub<float>(0));
  if (way == 1) multiply(dense, ub<float>(0));
  if (way == 2) multiply(aligned, gm<float>(c));
  order<HardEvent::V_MTE3>();
  DataCopy(gm<float>(c), ub<float>(0), 20 * 24);
}}""")
    a, b = matrix((20, 16), np.float16), matrix((16, 21), np.float16)
    c = np.ones((20, 24), np.float32)
    args = a, b, c, tiling(20, 21, 16, (20, 21), (16, 16, 16))
    program.launch(1, *args, 0)
    np.testing.assert_array_equal(c, np.pad(a.astype("f") @ b.astype("f"), ((0, 0), (0, 3))))
    for way, words in [(1, "which takes ND_ALIGN"), (2, "ND_ALIGN is not simulated")]:
        with pytest.raises(tilenpu.DeviceError, match=words):
            program.launch(1, *args, way)


def test_the_host_divides_a_product(tmp_path, capfd):

    (path := tmp_path / "tiling.asc").write_text("""
#include "tiling/tiling_api.h"
int main() {
  using namespace matmul_tiling;
  auto& platform = *platform_ascendc::PlatformAscendCManager::GetInstance();
  MultiCoreMatmulTiling api(platform);
  api.SetDim(platform.GetCoreNumAic());
  api.SetShape(3072, 512, 1000);
  optiling::TCubeTiling t;
  int failed = api.GetTiling(t);
  printf("%d cores of %dx%d in %dx%dx%d", t.get_usedCoreNum(), t.singleCoreM, t.singleCoreN,
         t.baseM, t.baseN, t.baseK);
  return failed;
}""")
    assert Application(Unit(path, None, Options())).run([]) == 0
    assert capfd.readouterr().out == "24 cores of 256x256 in 128x256x64"


@pytest.fixture(scope="module")
def drained(build):
    return build("""
__global__ __cube__ void run(GM_ADDR a, GM_ADDR b, GM_ADDR words, GM_ADDR c, int way) {
  LocalTensor<half> a1(TPosition::A1, 0, 256), b1(TPosition::B1, 512, 768);
  LocalTensor<half> a2(TPosition::A2, 0, 256), b2(TPosition::B2, 0, 768);
  LocalTensor<uint64_t> scales(TPosition::C1, 4096, 48);
  LocalTensor<float> sums(TPosition::CO1, 0, 768);
  DataCopy(a1, gm<half>(a), 256);
  DataCopy(b1, gm<half>(b), Nd2NzParams(1, 16, 48, 0, 48, 16, 1, 0));
  DataCopy(scales, gm<uint64_t>(words), 48);
  order<HardEvent::MTE2_MTE1>();
  LoadData(a2, a1, {0, 1, 1, 0, 0, false, 0});
  LoadData(b2, b1, {0, 3, 1, 0, 0, true, 0});
  order<HardEvent::MTE1_M>();
  Mmad(sums, a2, b2, {16, 48, 16, 3, false, true});
  FixpipeParamsV220 params(48, 16, 16, way == 0 ? 48 : 16, way == 1);
  params.unitFlag = 3;
  if (way == 0) {
    params.quantPre = QuantMode_t::VQF322B8_PRE;
    Fixpipe(gm<int8_t>(c), sums, scales, params);
  } else if (way == 1) {
    params.quantPre = QuantMode_t::F322F16;
    Fixpipe<half, float, CFG_NZ>(gm<half>(c), sums, params);
  } else {
    params.isChannelSplit = true;
    Fixpipe<float, float, CFG_NZ>(gm<float>(c), sums, params);
  }
}""")


@pytest.mark.parametrize("way", range(3), ids=["quantised", "strips", "split"])
def test_fixpipe(drained, checked, way):
    a, b = matrix((16, 16), np.float16), matrix((16, 48), np.float16)
    sums, scales = a.astype("f") @ b.astype("f"), np.arange(48, dtype=np.float32) / 8
    signed, minus_three = 1 << 46, (-3 & 511) << 37
    words = scales.view(np.uint32).astype(np.uint64) | signed | minus_three
    expected = [
        np.clip(np.rint(sums * scales) - 3, -128, 127).astype(np.int8),
        np.maximum(sums, 0).astype(np.float16).reshape(16, 3, 16).transpose(1, 0, 2),
        sums.reshape(16, 6, 8).transpose(1, 0, 2),
    ][way]
    c = np.zeros(expected.shape, expected.dtype)
    drained.launch(1, a, b, words, c, way)
    np.testing.assert_array_equal(c, expected)


def test_the_page_shows_each_of_the_cubes_memories(drained):
    with tilenpu.device(timing=True):
        launch = drained.launch(1, *(np.zeros(768, np.float32) for _ in range(4)), 0)
    page = profile_page([launch._timed()])
    assert all(f'"name": "{name}"' in page for name in ("L1", "L0A", "L0B", "L0C"))


@pytest.mark.parametrize(
    "test",
    [
        "if constexpr (g_coreType == AIC) {0} else {1}",
        "\n#ifdef __DAV_CUBE__\n{0}\n#else\n{1}\n#endif",
    ],
)
def test_each_kind_of_core_runs_its_own_code(build, checked, test):
    stores = "out[16 * GetBlockIdx()] = 1;", "out[16 * (GetBlockIdx() + 2)] = 2;"
    program = build(f"__global__ __mix__(1, 2) void run(int* out) {{ {test.format(*stores)}\n}}")
    out = np.zeros((6, 16), np.int32)
    program.launch(2, out)
    assert out[:, 0].tolist() == [1, 1, 2, 2, 2, 2]
