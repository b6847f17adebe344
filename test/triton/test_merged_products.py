"""Programs that share their products give the values and the reports of programs that do not."""

import numpy as np
import pytest
import triton
import triton.language as tl

import tilenpu

MERGED = "programs share a product"
UNTOUCHED = -777


def numbers(*shape, dtype=np.float16, seed=0):
    """Small integers, whose sums are exact in any order."""
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(dtype)


def blank(*shape, dtype=np.float32):
    return np.full(shape, UNTOUCHED, dtype)


def times(a, b):
    return a.astype(np.float32) @ b.astype(np.float32)


@pytest.fixture
def run(small_chip):
    """Launches with the checker on, and returns the compiler's remarks."""

    def launch(kernel, grid, *args, check=True, **keywords):
        given = [tilenpu.asarray(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
        with tilenpu.device(small_chip, check=check):
            compiled = kernel[grid](*given, **keywords)
        return "\n".join(remark.message for remark in compiled.function.remarks)

    return launch


@triton.jit
def place(M, N, TM: tl.constexpr, TN: tl.constexpr, LAYOUT: tl.constexpr):
    """The matrix of a batch, and the tile in it, as kernels find them."""
    pid, down, across = tl.program_id(0), tl.cdiv(M, TM), tl.cdiv(N, TN)
    if LAYOUT == "grid":
        return tl.program_id(2), pid, tl.program_id(1)
    if LAYOUT == "batch first":
        return pid, tl.program_id(2), tl.program_id(1)
    if LAYOUT == "divided":
        return tl.program_id(1), pid // across, pid % across
    if LAYOUT == "subtracted":
        return tl.program_id(1), pid - pid // down * down, pid // down
    if LAYOUT == "flat":
        return pid // (down * across), pid // across % down, pid % across
    if LAYOUT == "backwards":
        return tl.program_id(1), down - 1 - pid // across, (pid * 2 + pid // across) % across
    first = pid // (3 * across) * 3
    height = min(down - first, 3)
    return tl.program_id(1), first + pid % (3 * across) % height, pid % (3 * across) // height


def grid_of(layout, batch, down, across):
    named = {
        "grid": (down, across, batch),
        "batch first": (batch, across, down),
        "flat": (batch * down * across,),
    }
    return named.get(layout, (down * across, batch))


SIZES = ["M", "N", "K", "pitch"]


@triton.jit(do_not_specialize=SIZES)
def matmul(
    a, b, c, bias, M, N, K, pitch, TM: tl.constexpr, TN: tl.constexpr, LAYOUT: tl.constexpr,
    TURNED: tl.constexpr = 0, ENDING: tl.constexpr = "",
):  # fmt: skip
    matrix, row, column = place(M, N, TM, TN, LAYOUT)
    m, n = row * TM + tl.arange(0, TM)[:, None], column * TN + tl.arange(0, TN)[None, :]
    k = tl.arange(0, 32)
    left = a + matrix * M * K + (m + k[None, :] * M if TURNED & 1 else m * K + k[None, :])
    right = b + matrix * K * N + (n * K + k[:, None] if TURNED & 2 else n + k[:, None] * N)
    total = tl.zeros((TM, TN), c.dtype.element_ty)
    if ENDING == "starts from bias":
        line = column * TN + tl.arange(0, TN)
        total = tl.broadcast_to(tl.load(bias + line, line < N, 0)[None, :], (TM, TN))
    for done in range(0, K, 32):
        x = tl.load(left, (m < M) & (k[None, :] < K - done), 0)
        total += tl.dot(x, tl.load(right, (k[:, None] < K - done) & (n < N), 0))
        left += 32 * M if TURNED & 1 else 32
        right += 32 if TURNED & 2 else 32 * N
    if ENDING == "bias":
        total = total * 2 + tl.load(bias + n, n < N, 0) + row
    tl.store(c + (matrix * M + m) * pitch + n, total, (m < M) & (n < N))


def check_matmul(run, sizes, tile, layout, turned=0, ending="", dtype=np.float16):
    batch, m, n, k = sizes
    sums = np.int32 if dtype is np.int8 else np.float32
    a, b = numbers(batch, m, k, dtype=dtype), numbers(batch, k, n, dtype=dtype, seed=1)
    c, bias = blank(batch, m, n + 3, dtype=sums), numbers(n, dtype=sums, seed=2)
    stored = [x.swapaxes(1, 2).copy() if turned & bit else x for bit, x in ((1, a), (2, b))]
    grid = grid_of(layout, batch, triton.cdiv(m, tile[0]), triton.cdiv(n, tile[1]))
    remarks = run(matmul, grid, *stored, c, bias, m, n, k, n + 3, *tile, layout, turned, ending)
    expected = times(a, b) + (bias if ending == "starts from bias" else 0)
    if ending == "bias":
        expected = expected * 2 + bias + (np.arange(m) // tile[0])[:, None]
    np.testing.assert_array_equal(c[..., :n], expected, err_msg=str(sizes))
    assert (c[..., n:] == UNTOUCHED).all()
    return remarks


LAYOUTS = ["grid", "batch first", "divided", "subtracted", "flat", "swizzled"]


@pytest.mark.parametrize("seed", range(len(LAYOUTS)))
def test_random_sizes_in_each_layout(run, seed):
    random = np.random.default_rng(seed)
    tile = [int(random.choice([16, 32, 64])) for _ in range(2)]
    turned, ending = seed % 4, ["", "bias", "starts from bias"][seed % 3]
    dtype = [np.float16, np.int8][seed // 3]
    for _ in range(8):
        m, n = (int(random.integers(1, 11 * size)) for size in tile)
        sizes = int(random.integers(1, 4)), m, n, int(random.choice([1, 40, 600]))
        assert MERGED in check_matmul(run, sizes, tile, LAYOUTS[seed], turned, ending, dtype)


def test_products_of_f32(run):
    check_matmul(run, (1, 100, 150, 90), (16, 16), "swizzled", 1, dtype=np.float32)


def test_programs_that_are_not_neighbours(run):
    check_matmul(run, (2, 150, 7 * 32, 70), (32, 32), "backwards")


@pytest.mark.parametrize("ending", ["", "starts from bias"])
def test_a_loop_that_never_runs(run, ending):
    a, c, bias = numbers(1), blank(70, 90), numbers(90, dtype=np.float32)
    run(matmul, (3, 3), a, a.copy(), c, bias, 70, 90, 0, 90, 32, 32, "grid", 0, ending)
    assert (c == (bias if ending else 0)).all()


def test_merging_loads_less(small_chip):
    arrays = [*map(tilenpu.asarray, (numbers(256, 256), numbers(256, 256), blank(256, 256))), None]
    cycles = []
    for keep_tiles in (False, True):
        with tilenpu.device(small_chip, timing=True) as device:
            sizes = [256] * 4
            matmul[(64,)](*arrays, *sizes, 32, 32, "swizzled", keep_tiles=keep_tiles)
        cycles.append(device.launches[0].cycles)
    assert 2 * cycles[0] < cycles[1]


@triton.jit
def gated(x, gate, up, out, squares, M, N, K):
    """Two products share an operand, which the vector core reads too."""
    m, n = tl.program_id(0) * 32 + tl.arange(0, 32), tl.program_id(1) * 32 + tl.arange(0, 32)
    p, q, norm = tl.zeros((32, 32), tl.float32), tl.zeros((32, 32), tl.float32), 0.0
    for done in range(0, K, 32):
        k = done + tl.arange(0, 32)
        v = tl.load(x + m[:, None] * K + k[None, :], m[:, None] < M, 0)
        p += tl.dot(v, tl.load(gate + n[:, None] * K + k[None, :]).T)
        q += tl.dot(v, tl.load(up + k[:, None] * N + n[None, :]))
        if squares is not None:
            norm += tl.sum((v * v).to(tl.float32))
    tl.store(out + m[:, None] * N + n[None, :], tl.maximum(p, 0) * q + norm, m[:, None] < M)


@pytest.mark.parametrize("squares", [None, True])
def test_two_products_of_one_operand(run, squares):
    m, n, k = 140, 224, 352
    x, gate, up, out = numbers(m, k), numbers(n, k, seed=1), numbers(k, n, seed=2), blank(m, n)
    assert MERGED in run(gated, (5, 7), x, gate, up, out, squares, m, n, k)
    norms = np.add.reduceat((x.astype(np.float32) ** 2).sum(1), range(0, m, 32)).repeat(32)[:m]
    expected = np.maximum(times(x, gate.T), 0) * times(x, up) + norms[:, None] * bool(squares)
    np.testing.assert_array_equal(out, expected)


@triton.jit
def packed(x, q, scales, out, M, N, K):
    """Two weights to a byte, with a scale for each 64 of k."""
    m = tl.program_id(0) // (N // 32) * 32 + tl.arange(0, 32)[:, None]
    n = tl.program_id(0) % (N // 32) * 32 + tl.arange(0, 32)[None, :]
    total = tl.zeros((32, 32), tl.float32)
    for done in range(0, K, 32):
        k = done + tl.arange(0, 32)
        w = (tl.load(q + (k // 2)[:, None] * N + n) >> (k % 2 * 4)[:, None]) & 15
        w = w.to(tl.float16) * tl.load(scales + done // 64 * N + n)
        total += tl.dot(tl.load(x + m * K + k[None, :], m < M, 0), w)
    tl.store(out + m * N + n, total + 1, m < M)


@pytest.mark.parametrize("m", [5, 300])
def test_weights_are_unpacked_once_for_many_rows(run, m):
    n, k = 96, 704
    x, scales, out = numbers(m, k), numbers(k // 64, n, seed=1), blank(m, n)
    w = numbers(k, n, dtype=np.int8, seed=2) + 3
    q = w[::2] | w[1::2] << 4
    assert MERGED in run(packed, (triton.cdiv(m, 32) * 3,), x, q, scales, out, m, n, k)
    np.testing.assert_array_equal(out, times(x, w * scales.repeat(64, 0)) + 1)


@triton.jit
def by_experts(x, w, out, experts, count, N, K):
    """`experts` has no entries for the spare programs. One of -1 asks for zeros."""
    block, column = tl.program_id(0) // (N // 32), tl.program_id(0) % (N // 32)
    if block >= tl.load(count):
        return
    m, n = block * 16 + tl.arange(0, 16)[:, None], column * 32 + tl.arange(0, 32)[None, :]
    expert = tl.load(experts + block)
    total = tl.zeros((16, 32), tl.float32)
    if expert < 0:
        tl.store(out + m * N + n, total)
        return
    for done in range(0, K, 32):
        k = done + tl.arange(0, 32)
        right = tl.load(w + (expert * K + k[:, None]) * N + n)
        total += tl.dot(tl.load(x + m * K + k[None, :]), right)
    tl.store(out + m * N + n, total + expert)


def test_a_loaded_operand_and_early_returns(run):
    experts = np.array([0, 0, 0, 2, -1, -1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0], np.int32)
    x, w, out = numbers(17, 16, 64), numbers(3, 64, 160, seed=1), blank(22, 16, 160)
    assert MERGED in run(by_experts, (22 * 5,), x, w, out, experts, np.int32([17]), 160, 64)
    owners = experts[:, None, None]
    np.testing.assert_array_equal(out[:17], (times(x, w[experts]) + owners) * (owners >= 0))
    assert (out[17:] == UNTOUCHED).all()


@triton.jit
def chosen(x, w, out, table, use_table):
    """Only a branch asks for the id that chooses the weights."""
    m, k, matrix = tl.program_id(0) * 16 + tl.arange(0, 16)[:, None], tl.arange(0, 32), 0
    if use_table > 0:
        matrix = tl.load(table + tl.program_id(1))
    right = tl.load(w + (matrix * 32 + k[:, None]) * 32 + k[None, :])
    product = tl.dot(tl.load(x + m * 32 + k[None, :]), right)
    tl.store(out + (matrix * tl.num_programs(0) * 16 + m) * 32 + k[None, :], product)


def test_an_id_that_only_a_branch_asks_for(run):
    x, w, out = numbers(80, 32), numbers(3, 32, 32, seed=1), blank(3, 80, 32)
    assert MERGED in run(chosen, (5, 3), x, w, out, np.int32([2, 0, 1]), 2)
    np.testing.assert_array_equal(out, times(x, w))


@triton.jit
def in_parts(a, b, c, N, K, KIND: tl.constexpr):
    m = tl.program_id(0) * 32 + tl.arange(0, 32)[:, None]
    n = tl.program_id(1) * 32 + tl.arange(0, 32)[None, :]
    start, end, step = tl.program_id(2) * 32, K, 32 * tl.num_programs(2)
    if KIND == "triangular":
        end = (tl.program_id(0) + 1) * 32
    total = tl.zeros((32, 32), tl.float32)
    for done in range(start, end, step):
        k = done + tl.arange(0, 32)
        total += tl.dot(tl.load(a + m * K + k[None, :]), tl.load(b + k[:, None] * N + n))
    if KIND == "stores":
        tl.store(c + m * N + n, total)
    else:
        tl.atomic_add(c + m * N + n, total)


@pytest.mark.parametrize("kind", ["adds", "triangular"])
def test_k_split_between_programs(run, kind):
    a, b, c = numbers(160, 224), numbers(224, 96, seed=1), np.zeros((160, 96), np.float32)
    assert MERGED in run(in_parts, (5, 3, 3), a, b, c, 96, 224, kind)
    if kind == "triangular":
        a = a * (np.arange(224) // 32 <= np.arange(160)[:, None] // 32)
    np.testing.assert_array_equal(c, times(a, b))


@triton.jit
def in_turn(a, b, c, N, K, FORM: tl.constexpr):
    """Three programs take the steps of k in turn, in the two usual spellings."""
    m, n = tl.arange(0, 16)[:, None], tl.program_id(0) * 32 + tl.arange(0, 32)[None, :]
    part, k = tl.program_id(1), tl.arange(0, 32)
    total = tl.zeros((16, 32), tl.float32)
    if FORM == "pointers":
        k += part * 32
        left, right = a + m * K + k[None, :], b + k[:, None] + n * K
        for step in range(tl.cdiv(K, 96)):
            inside = k < K - step * 96
            total += tl.dot(tl.load(left, inside[None, :], 0), tl.load(right, inside[:, None], 0))
            left, right = left + 96, right + 96
    else:
        for start in range(part * 32, K, 96):
            x = tl.load(a + m * K + start + k[None, :], start + k[None, :] < K, 0)
            y = tl.load(b + start + k[:, None] + n * K, start + k[:, None] < K, 0)
            total = tl.dot(x, y, total)
    if FORM == "not linear":
        total = tl.abs(total)
    tl.atomic_add(c + m * N + n, total * (part + 1 if FORM == "weighted" else 2))


@pytest.mark.parametrize("form", ["pointers", "counter", "not linear", "weighted"])
def test_steps_of_k_that_programs_take_in_turn(run, form):
    for k, parts in (1000, 3), (40, 3), (200, 2), (200, 5):
        a, b, c = numbers(16, k), numbers(160, k, seed=1), np.zeros((16, 160), np.float32)
        remarks = run(in_turn, (5, parts), a, b, c, 160, k, form)
        assert ("one stretch of k" in remarks) == (form in ("pointers", "counter"))
        step, expected = np.arange(k) // 32, 0
        for part in range(parts):
            own = times(a * ((step >= part) & (step % 3 == part % 3)), b.T)
            own = abs(own) if form == "not linear" else own
            expected += own * (part + 1 if form == "weighted" else 2)
        np.testing.assert_array_equal(c, expected)


@triton.jit
def to_columns(a, b, c, M, N):
    m = tl.program_id(0) * 32 + tl.arange(0, 32)[:, None]
    n, k = tl.program_id(1) * 32 + tl.arange(0, 32)[None, :], tl.arange(0, 64)
    x, y = tl.load(a + m * 64 + k[None, :], m < M), tl.load(b + k[:, None] * N + n, n < N)
    tl.store(c + m + n * (M + 2), tl.dot(x, y), (m < M) & (n < N))


def test_a_transposed_store(run):
    a, b, c = numbers(70, 64), numbers(64, 100, seed=1), blank(100, 72, dtype=np.float16)
    assert MERGED in run(to_columns, (3, 4), a, b, c, 70, 100)
    np.testing.assert_array_equal(c[:, :70].T, times(a, b))
    assert (c[:, 70:] == UNTOUCHED).all()


def test_a_race_within_a_group_is_found(run):
    """With rows of c too short, a program's tile overlaps that of its neighbour."""
    a, b, c = numbers(32, 32), numbers(32, 128), blank(32, 128)
    with pytest.raises(tilenpu.DeviceError, match="race") as error:
        run(matmul, (1, 4), a, b, c, None, 32, 128, 32, 96, 32, 32, "grid")
    assert "program id (0, 0, 0)" in str(error.value)
    assert "program id (0, 3, 0)" in str(error.value)


@pytest.mark.parametrize("check", [False, True])
def test_a_fault_has_its_program_id(run, check):
    a, b, c = numbers(96, 64), numbers(64, 160), blank(96 * 160 - 1)
    with pytest.raises(tilenpu.DeviceError, match=r"program id \(2, 4, 0\)"):
        run(in_parts, (3, 5), a, b, c, 160, 64, "stores", check=check)
