"""The vector API against NumPy, with the checker on."""

import ml_dtypes
import numpy as np
import pytest

N = 512
rng = np.random.default_rng(0)
X, Y = rng.uniform(-4, 4, (2, N)).astype(np.float32)
HALVES = X.astype(np.float16)
MASKED = np.arange(N) % 64 < 10
ORDER = np.argsort(-X[:128], kind="stable")


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def front(*values):
    """The kernel starts with `z` as a copy of `y`."""
    data = b"".join(np.asarray(value).tobytes() for value in values)
    return np.frombuffer(data + Y.tobytes()[len(data) :], np.float32)


def nibbles(values):
    low, high = (np.clip(values, -8, 7).astype(np.int8) & 15).reshape(-1, 2).T
    return low | high << 4


CASES = {
    "Sub(z, x, y, N)": X - Y,
    "Max(z, x, y, N - 3)": front(np.maximum(X, Y)[:-3]),
    "Mul(z, x, y, 10, N / 64, {1, 1, 1, 8, 8, 8})": np.where(MASKED, X * Y, Y),
    "uint64_t m[] = {0x3ff, 0}; Abs(z, x, m, N / 64, {})": np.where(MASKED, abs(X), Y),
    "SetMaskCount(); SetVectorMask<float, MaskMode::COUNTER>(70);"
    "Muls<float, false>(z, x, 2.0f, MASK_PLACEHOLDER, 1, {}); SetMaskNorm()": front(2 * X[:70]),
    "Exp(z, x, N)": np.exp(X),
    "LeakyRelu(z, x, 0.25f, N)": np.where(X < 0, X / 4, X),
    "Axpy(z, x, 3.0f, N)": 3 * X + Y,
    "MulAddDst(z, x, x, N)": X * X + Y,
    "FusedMulAdd(z, x, x, N)": X * Y + X,
    "SubRelu(z, x, y, N)": np.maximum(X - Y, 0),
    "Cast(h, x, RoundMode::CAST_NONE, N); Axpy(z, h, half(2), N)": 2.0 * HALVES.astype("f") + Y,
    "Cast(as<bfloat16_t>(z), x, RoundMode::CAST_RINT, N)": front(X.astype(ml_dtypes.bfloat16)),
    "Cast(as<int32_t>(z), x, RoundMode::CAST_FLOOR, N)": front(np.floor(X).astype(np.int32)),
    "Cast(h, x, RoundMode::CAST_NONE, N); Muls(h, h, half(4), N);"
    "Cast(as<int4b_t>(z), h, RoundMode::CAST_CEIL, N)": front(nibbles(np.ceil(4 * HALVES))),
    "Cast(h, x, RoundMode::CAST_NONE, N); Cast(as<int4b_t>(w), h, RoundMode::CAST_FLOOR, N);"
    "Cast(as<half>(z), as<int4b_t>(w), RoundMode::CAST_NONE, N)": front(np.floor(HALVES)),
    "CreateVecIndex(z, 5.0f, 300)": front(np.arange(5, 305, dtype=np.float32)),
    "CreateVecIndex(z, 5.0f, 10, N / 64, 1, 8)": np.where(MASKED, np.arange(N) + 5, Y),
    "Arange(z, 1.0f, 2.0f, N); z(0) = sqrt(half(9))": [3, *range(3, 2 * N, 2)],
    "Compare(bits, x, y, CMPMODE::GT, N);"
    "Select(z, bits, x, y, SELMODE::VSEL_TENSOR_TENSOR_MODE, N)": np.maximum(X, Y),
    "CompareScalar(bits, x, 1.0f, CMPMODE::LE, N);"
    "Select(z, bits, x, 9.0f, SELMODE::VSEL_TENSOR_SCALAR_MODE, N)": np.where(X <= 1, X, 9),
    "ReduceSum(z, x, w, 300)": front(X[:300].sum()),
    "ReduceSum(z, x, w, 10, N / 64, 8)": front(X[MASKED].sum()),
    "ReduceMax(z, x, w, 300, true)": front(X[:300].max(), np.int32(X[:300].argmax())),
    "ReduceMin(z, x, w, 64, 4, 16, true)": front(
        X.reshape(4, 128)[:, :64].min(), np.int32(np.where(np.arange(N) % 128 < 64, X, 9).argmin())
    ),
    "WholeReduceMax(z, x, 64, 8, 1, 1, 8, ReduceOrder::ORDER_ONLY_VALUE)": front(
        X.reshape(8, 64).max(1)
    ),
    "BlockReduceSum(z, x, 8, 64, 1, 1, 8)": front(X.reshape(-1, 8).sum(1)),
    "PairReduceSum(z, x, 8, 64, 1, 1, 8)": front(X.reshape(-1, 2).sum(1)),
    "Brcb(z, x, 8, {1, 8})": X[:64].repeat(8),
    "ArithProgression<int32_t>(as<int32_t>(w), 4 * N - 4, -4, N);"
    "Gather(z, x, as<uint32_t>(w), 0, N)": X[::-1],
    "ArithProgression<int32_t>(as<int32_t>(w), 4 * N - 32, -32, N / 8);"
    "Gatherb(z, x, as<uint32_t>(w), 8, {1, 8})": X.reshape(-1, 8)[::-1].ravel(),
    "uint64_t kept; CompareScalar(bits, x, 0.0f, CMPMODE::GT, N);"
    "GatherMask(z, x, as<uint32_t>(bits), true, N, {1, 1, 8, 8}, kept);"
    "z.SetValue(kept, 7)": front(X[X > 0], np.float32(7)),
    "Transpose(z, x, bits, {1, 16, 4, 8, TransposeType::TRANSPOSE_NCHW2NHWC})": (
        X.reshape(16, 32).T.ravel()
    ),
    "Transpose(z, x, bits, {2, 4, 8, 8, TransposeType::TRANSPOSE_NHWC2NCHW})": (
        X.reshape(2, 64, 4).transpose(0, 2, 1).ravel()
    ),
    "auto i = as<int32_t>(h); CreateVecIndex(i, 0, 128); Sort32(w, x, as<uint32_t>(h), 4);"
    "uint16_t n[] = {32, 32, 32, 32};"
    "MrgSort(w[256], {w, w[64], w[128], w[192]}, {n, false, 15, 1});"
    "Extract(z, as<uint32_t>(z[128]), w[256], 4)": front(X[ORDER], ORDER.astype(np.int32)),
    "for (int i = 0; i < N; ++i) z(i) += x(N - 1 - i)": Y + X[::-1],
    "auto kept = z(0); z(0) = z(1); z(1) = kept": front(Y[1], Y[0]),
    "float& one = z(0); Muls(z, x, y(1), N); order<HardEvent::V_S>(); one++": (
        X * Y[1] + (np.arange(N) == 0)
    ),
    "z.SetSize(N); z = x * y": X * Y,
    "set_mask_count(); set_vector_mask(0, 128);"
    "vcadd((float*)z.GetPhyAddr(), (float*)x.GetPhyAddr(), 1, 1, 1, 8, false)": front(
        X[:128].reshape(2, 64).sum(1)
    ),
    "Mean(z, x, {4, 128, 100})": front(X.reshape(4, 128)[:, :100].mean(1)),
    "uint32_t to[] = {4, 128}, of[] = {4, 1}; Broadcast<float, 2, 1>(z, x, to, of)": X[:4].repeat(
        128
    ),
    "uint32_t to[] = {4, 128}, of[] = {1, 128}; BroadCast<float, 2, 0>(z, x, to, of)": np.tile(
        X[:128], 4
    ),
    "uint32_t to[] = {4, 5}, of[] = {1, 5}; order<HardEvent::MTE2_S>();"
    "Broadcast<float, 2, 0>(z, x, to, of)": front(np.tile(X[:5], 4)),
    "Sigmoid(z, x, N)": sigmoid(X),
    "x.SetSize(100); Sigmoid(z, x)": front(sigmoid(X[:100])),
    "Tanh(z, x, N)": np.tanh(X),
    "Gelu(z, x, N)": X * (1 + np.tanh(np.sqrt(2 / np.pi) * (X + 0.044715 * X**3))) / 2,
    "Swish(z, x, N, 2.0f)": X * sigmoid(2 * X),
    "Cast(h, x, RoundMode::CAST_NONE, N); Floor(as<half>(z), h, N)": front(np.floor(HALVES)),
}


@pytest.fixture(scope="module")
def program(build):
    cases = "\n".join(f"case {i}: {{ {text}; break; }}" for i, text in enumerate(CASES))
    return build(f"""
#include <cmath>
constexpr int N = {N};
template <typename T, typename U>
LocalTensor<T> as(LocalTensor<U> tensor) {{ return tensor.template ReinterpretCast<T>(); }}
__global__ __vector__ void run(GM_ADDR first, GM_ADDR second, GM_ADDR result, int which) {{
  auto x = ub<float>(0), y = ub<float>(8), z = ub<float>(16), w = ub<float>(24);
  auto h = ub<half>(32);
  auto bits = ub<uint8_t>(40);
  DataCopy(x, gm<float>(first), N);
  DataCopy(y, gm<float>(second), N);
  DataCopy(z, gm<float>(second), N);
  order<HardEvent::MTE2_V>();
  switch (which) {{ {cases} }}
  order<HardEvent::V_MTE3>();
  order<HardEvent::MTE2_MTE3>();
  DataCopy(gm<float>(result), z, N);
}}""")


@pytest.mark.parametrize(("which", "text"), list(enumerate(CASES)))
def test_call(program, checked, which, text):
    result, expected = np.zeros(N, np.float32), np.asarray(CASES[text], np.float32)
    program.launch(1, X, Y, result, which)
    # Integers and narrow floats read as any float, so a tolerance would hide much of them.
    if "Cast(as" in text or "Floor" in text or "true)" in text or "Extract" in text:
        np.testing.assert_array_equal(result.view(np.int32), expected.view(np.int32))
    else:
        np.testing.assert_allclose(result, expected, rtol=2e-5, atol=2e-6)


def test_temporaries_keep_out_of_a_full_ub(build, checked):
    program = build("""
__global__ __vector__ void run(GM_ADDR data, GM_ADDR filled) {
  TPipe pipe;
  TBuf<> room, rest, last;
  pipe.InitBuffer(room, 1024);
  pipe.InitBuffer(rest, 183 * 1024);
  pipe.InitBuffer(last, 8192 - 256);
  auto x = last.Get<float>();
  DataCopy(x, gm<float>(data), 512);
  order<HardEvent::MTE2_V>();
  Fill(gm<float>(filled), 100, 2.0f);
  Sigmoid(x, x, room.Get<uint8_t>(), 512);
  Tanh(x, x, 512);
  order<HardEvent::V_MTE3>();
  DataCopy(gm<float>(data), x, 512);
}""")
    program.launch(1, data := X.copy(), filled := np.zeros(100, np.float32))
    np.testing.assert_allclose(data, np.tanh(sigmoid(X)), atol=2e-6)
    assert (filled == 2).all()


def test_padded_copies_and_atomics(build, checked):
    program = build("""
__global__ __vector__ void run(__gm__ float* rows, __gm__ float* sums) {
  auto tile = ub<float>(0);
  DataCopyPad(tile, gm<float>(rows)[GetBlockIdx()], {3, 20, 8, 0, 0}, {true, 1, 2, 100.0f});
  order<HardEvent::MTE2_MTE3>();
  SetAtomicAdd<float>();
  DataCopyPad(gm<float>(sums), tile, DataCopyExtParams{3, 28, 0, 0, 0});
  SetAtomicNone();
}""")
    rows, sums = np.arange(21, dtype=np.float32).reshape(3, 7), np.zeros((3, 7), np.float32)
    program.launch(2, rows, sums)
    expected = np.pad(rows[:, :5] + rows[:, 1:6], ((0, 0), (1, 1)), constant_values=200)
    np.testing.assert_array_equal(sums, expected)


def test_printing(build, capsys):
    program = build("""
__global__ __vector__ void run(__gm__ half* x) {
  printf("block %d has %.1f\\n", GetBlockIdx(), gm<half>(x)(GetBlockIdx()));
  if (GetBlockIdx() == 1)
    DumpTensor(gm<half>(x), 7, 2);
}""")
    program.launch(2, np.array([1.5, -2], np.float16))
    assert capsys.readouterr().out.splitlines() == [
        "block 0 has 1.5",
        "block 1 has -2.0",
        "DumpTensor: desc=7, addr=0x0, data_type=float16, position=GM, dump_size=2",
        "[1.500000, -2.000000]",
    ]
