import pytest
import torch
import triton
import triton.language as tl
import triton.language.extra.cann.extension as al
import triton.language.extra.cann.libdevice as libdevice
from torch.testing import assert_close


def ramp(*shape, dtype=torch.float32):
    return torch.arange(torch.Size(shape).numel(), device="npu").to(dtype).reshape(shape)


@triton.jit
def grid_of(M: tl.constexpr, N: tl.constexpr):
    return tl.arange(0, M)[:, None] * N + tl.arange(0, N)[None, :]


@triton.jit
def apply(x, out, BODY: tl.constexpr, M: tl.constexpr, N: tl.constexpr):
    result = BODY(tl.load(x + grid_of(M, N)))
    tl.store(out + grid_of(result.shape[0], result.shape[1]), result)


def check(body, x, expected):
    out = torch.empty_like(expected, memory_format=torch.contiguous_format)
    apply[(1,)](x, out, body, *x.shape)
    assert_close(out, expected)


def test_tiles_that_are_not_powers_of_two():
    @triton.jit
    def centre(x):
        return x - tl.sum(x, 1, keep_dims=True) / 7

    check(centre, ramp(3, 7), ramp(3, 7) - ramp(3, 7).mean(1, keepdim=True))


def test_maths_on_narrow_floats():
    @triton.jit
    def mix(x):
        y = tl.exp(x) + tl.math.tanh(x) + libdevice.relu(x) + libdevice.reciprocal(x + 4)
        tl.static_assert(y.dtype == tl.float16)
        return y + al.isfinited(x)

    x = (ramp(2, 8, dtype=torch.float16) - 8) / 8
    check(mix, x, x.exp() + x.tanh() + x.relu() + 1 / (x + 4) + 1)


def test_slices():
    @triton.jit
    def move(x):
        part = al.extract_slice(x, [1, tl.program_id(0)], [2, 3], [1, 2])
        return al.insert_slice(x, part + al.get_element(x, (3, 5)), [0, 1], [2, 3], [2, 1])

    x, expected = ramp(4, 6), ramp(4, 6)
    expected[0:3:2, 1:4] = x[1:3, 0:5:2] + x[3, 5]
    check(move, x, expected)


def test_sort_and_flip():
    @triton.jit
    def rearrange(x):
        return al.flip(al.sort(x, descending=True), 0)

    x = ramp(3, 5) * 7 % 11 - 20
    check(rearrange, x, x.sort(descending=True).values.flip(0))


@pytest.mark.parametrize("dtype", [torch.int32, torch.float16])
def test_saturating_cast(dtype):
    @triton.jit
    def narrow(x):
        return al.cast(x, tl.int8, overflow_mode="saturate")

    x = ramp(2, 8, dtype=dtype) * 50 - 400
    check(narrow, x, x.clamp(-128, 127).to(torch.int8))


def test_hints_and_ordered_flags_change_nothing():
    @triton.jit
    def hinted(x):
        al.compile_hint(x, "mayDiscretememaccess")
        al.multibuffer(x, 2)
        for _ in al.parallel(0, 2, bind_sub_block=True):
            with al.scope(core_mode="vector"):
                al.sync_block_set("cube", "vector", 1)
                al.sync_block_wait("cube", "vector", 1)
                x += 1
        return x

    check(hinted, ramp(2, 8), ramp(2, 8) + 2)


@triton.jit
def waits_first(x):
    al.sync_block_wait("cube", "vector", 1)
    return x


@triton.jit
def is_machine_code(x):
    return al.custom("mine", x)


@pytest.mark.parametrize(
    ("body", "message"),
    [(waits_first, "needs its sync_block_set earlier"), (is_machine_code, "custom is not")],
)
def test_refusals(body, message):
    with pytest.raises(triton.CompilationError) as raised:
        check(body, ramp(2, 8), ramp(2, 8))
    assert message in str(raised.value.__cause__)


def test_block_pointers_through_a_loop_and_past_the_edges():
    @triton.jit
    def shift(x, out, m, n):
        source = tl.make_block_ptr(x, (m, n), (n, 1), (0, -1), (3, 8), (1, 0))
        target = tl.make_block_ptr(out, (m, n), (n, 1), (0, 0), (3, 8), (1, 0))
        for _ in range(0, m, 3):
            tile = tl.load(source, boundary_check=(0, 1), padding_option="nan")
            tl.store(target, tile.to(target.dtype.element_ty), boundary_check=(0, 1))
            source, target = tl.advance(source, (3, 0)), target.advance((3, 0))

    x, out = ramp(5, 6), ramp(5, 6)
    shift[(1,)](x, out, 5, 6)
    assert_close(out, torch.nn.functional.pad(x, (1, -1), value=torch.nan), equal_nan=True)


def test_indexed_rows():
    @triton.jit
    def move_rows(x, rows, out):
        index = tl.load(rows + tl.arange(0, 2))
        tile = al.index_select_simd(x, 0, index, (4, 6), (-1, 2), (-1, 3))
        al.index_put(out, index, tile, 0, 3, (2, 4), (0, 1), (6, 1))

    x, out, expected = ramp(4, 6), 0 * ramp(4, 6), 0 * ramp(4, 6)
    move_rows[(1,)](x, torch.tensor([3, 1]).npu(), out)
    expected[1, 1:4] = x[1, 2:5]  # row 3 is beyond the boundary
    assert_close(out, expected)


def test_indexed_elements():
    @triton.jit
    def move_elements(x, columns, out):
        index = tl.load(columns + grid_of(2, 2))
        tile = al.gather_out_to_ub(x, index, 3, 1, (4, 1), (2, 2), (0, 0), other=-1.0)
        al.scatter_ub_to_out(out, tile, 3 - index, 4, 1, (4, 1), (2, 2), (0, 0))

    out = 0 * ramp(2, 4)
    move_elements[(1,)](ramp(2, 4), torch.tensor([[2, 3], [0, 1]]).npu(), out)
    assert out.tolist() == [[-1, 2, 0, 0], [0, 0, 5, 4]]


def test_a_grid_wide_barrier():
    @triton.jit
    def exchange(partial, out):
        program = tl.program_id(0)
        tl.store(partial + program, program)
        al.sync_block_all("all", 3)
        tl.store(out + program, tl.sum(tl.load(partial + tl.arange(0, 6))))

    out = 0 * ramp(6)
    exchange[(6,)](0 * ramp(6), out)
    assert out.tolist() == [15] * 6


@triton.jit
def masked_copy(x, out):
    i = tl.arange(0, 8)
    tl.store(out + i, tl.load(x + i, i < 3) + tl.load(x + i, i < 8, care_padding=False))


def test_launch_options_without_meaning_warn_once():
    out = ramp(8)
    with pytest.warns(UserWarning, match="unit_flag") as caught:  # noqa: PT031
        masked_copy[(1,)](ramp(8), out, multibuffer=False, unit_flag=True)
        masked_copy[(1,)](ramp(8), out, multibuffer=True, unit_flag=True)
    assert len(caught) == 1
    assert out.tolist() == [0, 2, 4, 3, 4, 5, 6, 7]


def test_a_table_of_addresses():
    @triton.jit
    def follow(table, out):
        tl.store(out, tl.load(tl.load(table).to(tl.pointer_type(tl.float32)) + 5))

    x, out = ramp(8), ramp(1)
    follow[(1,)](torch.tensor([x.data_ptr()], device="npu"), out)
    assert out.item() == 5


def test_type_rules_for_narrow_elements():
    @triton.jit
    def update(x, total, peak):
        i = tl.arange(0, 4)
        values = tl.load(x + i)
        tl.atomic_add(total + i, values.logical_and(values - 1))
        tl.atomic_max(peak + i, values - 2)

    total, peak = ramp(4, dtype=torch.int16), -ramp(4, dtype=torch.float16)
    update[(2,)](ramp(4, dtype=torch.int8), total, peak)
    assert (total.tolist(), peak.tolist()) == ([0, 1, 4, 5], [0, -1, 0, 1])


def test_a_maximum_that_keeps_nan():
    @triton.jit
    def peaks(x):
        return tl.max(x, 1, keep_dims=True, propagate_nan=True) != tl.max(x, 1)[:, None]

    x = ramp(2, 8)
    x[1, 3] = torch.nan
    check(peaks, x, torch.tensor([[False], [True]]).npu())


def test_signed_scales_are_exponents():
    @triton.jit
    def square(x):
        scale = tl.full((32, 1), -2, tl.int8)
        return tl.dot_scaled(x, scale, "bf16", x, None, "bf16")

    x = torch.ones(32, 32, dtype=torch.bfloat16).npu()
    check(square, x, torch.full((32, 32), 8.0).npu())
