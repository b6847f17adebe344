"""Kernels that divide their work between the vector cores, and keep it in buffers."""

import pytest
import torch
import triton
import triton.extension.buffer.language as bl
import triton.language as tl
import triton.language.extra.cann.extension as al

import tilenpu
import tilenpu.language as dl


def integers(*shape):
    return torch.randint(-3, 4, shape, generator=torch.Generator().manual_seed(0)).float().npu()


@triton.jit
def sum_halves(x, out, count, rows, SHARED: tl.constexpr):
    core = al.sub_vec_id()
    at = core * 8 + tl.arange(0, 16 // al.sub_vec_num())
    total, row = tl.zeros([8], tl.float32), 0
    while row < rows:
        for _ in range(2):
            if row != 1:
                total += tl.load(x + row * 16 + at)
        row += 1
    for _ in range(core + 1):
        tl.atomic_add(count, 1)
    if SHARED:
        tl.atomic_add(count, 1)
    tl.store(out + tl.program_id(0) * 16 + at, total)


@pytest.mark.parametrize("chip", ["Ascend910B1", "Ascend950"])
def test_each_vector_core_does_its_half(chip):
    x, out, count = integers(3, 16), torch.empty(2, 16, device="npu"), torch.zeros(1).int().npu()
    with tilenpu.device(chip, check=True):
        sum_halves[(2,)](x, out, count, 3, False)
        with pytest.raises(tilenpu.UnsupportedError, match="each vector core would do this atomic"):
            sum_halves[(2,)](x, out, count, 3, True)
    assert (out.tolist(), count.item()) == ([(2 * (x[0] + x[2])).tolist()] * 2, 6)


@triton.jit
def twice(a, b, out, MODE: tl.constexpr):
    """relu(a @ b) @ b, by way of UB and L1."""
    i = tl.arange(0, 32)
    tile = tl.program_id(0) * 1024 + i[:, None] * 32 + i[None, :]
    right = tl.load(b + tile)
    by_rows: tl.constexpr = MODE == al.FixpipeDualDstMode.ROW_SPLIT
    half = bl.alloc(tl.float32, [16, 32] if by_rows else [32, 16], al.ascend_address_space.UB)
    fractals = bl.alloc(tl.float32, [2, 2, 16, 16], al.ascend_address_space.L1)
    with al.scope(core_mode="cube"):
        al.fixpipe(tl.dot(tl.load(a + tile), right), half, dual_dst_mode=MODE)
        al.sync_block_set("cube", "vector", 0)
    with al.scope(core_mode="vector"):
        al.sync_block_wait("cube", "vector", 0)
        mine, core = tl.maximum(half.to_tensor(), 0), al.sub_vec_id()
        if by_rows:
            mine = mine.reshape(1, 16, 2, 16).permute(2, 0, 1, 3)
            part = fractals.subview([0, core, 0, 0], [2, 1, 16, 16], [1, 1, 1, 1])
        else:
            mine = mine.reshape(1, 2, 16, 16)
            part = fractals.subview([core, 0, 0, 0], [1, 2, 16, 16], [1, 1, 1, 1])
        al.copy(bl.to_buffer(mine, al.ascend_address_space.UB), part)
    tl.store(out + tile, tl.dot(bl.to_tensor(fractals, target_shape=[32, 32]), right))


@pytest.mark.parametrize("mode", ["ROW_SPLIT", "COLUMN_SPLIT"])
def test_a_product_goes_through_both_cores_and_back(mode):
    a, b = integers(2, 40, 32, 32)
    out = torch.empty_like(a)
    with tilenpu.device("Ascend950", check=True):
        twice[(40,)](a, b, out, al.FixpipeDualDstMode[mode])
    assert torch.equal(out, (a @ b).relu() @ b)


@triton.jit
def running_sum(x, out, n, WRITTEN: tl.constexpr):
    i = tl.arange(0, 8)
    kept = bl.alloc(tl.float32, [2, 8])
    if WRITTEN:
        bl.to_buffer(tl.zeros([2, 8], tl.float32), bind_buffer=kept)
    for row in range(n):
        slot = kept.subview([row % 2, 0], [1, 8], [1, 1])
        bl.to_buffer(slot.to_tensor() + tl.load(x + row * 8 + i), bind_buffer=slot)
    tl.atomic_add(out + i, tl.sum(kept.to_tensor(), 0))


def test_a_buffer_keeps_its_contents_and_starts_unwritten():
    x, out = integers(5, 8), torch.zeros(8, device="npu")
    with tilenpu.device(check=True):
        running_sum[(1,)](x, out, 5, True)
        assert torch.equal(out, x.sum(0))
        with pytest.raises(tilenpu.DeviceError, match="uninitialised"):
            running_sum[(1,)](x, out, 5, False)


@triton.jit
def send_and_receive(inbox, signal, out, SENDER: tl.constexpr, BOTH_ADD: tl.constexpr):
    lanes, other = tl.arange(0, 16), 1 - dl.rank()
    if al.sub_vec_id() == SENDER:
        tl.store(dl.symm_at(inbox, other) + lanes, lanes + other)
        dl.notify(signal, other)
    else:
        dl.wait(signal, 1)
        tl.store(out + lanes, tl.load(inbox + lanes))
    if BOTH_ADD:
        dl.notify(signal, other, sig_op="add")


@pytest.mark.parametrize("sender", [0, 1])
def test_either_vector_core_sends_while_the_other_receives(sender):
    def main(rank, both_add):
        out, inbox = torch.zeros(16).int().npu(), rank.zeros(16, torch.int32)
        send_and_receive[(1,)](inbox, rank.zeros(1, torch.int64), out, sender, both_add)
        assert out.tolist() == [lane + rank.index for lane in range(16)]

    tilenpu.node(2, check=True).run(main, False)
    with pytest.raises(tilenpu.UnsupportedError, match="each vector core would do this notify"):
        tilenpu.node(2).run(main, True)
