import pytest
import torch
import torch_npu

import tilenpu

GROUP = "hccl:0,1"


def randn(seed, *size):
    return torch.randn(size, generator=torch.Generator().manual_seed(seed))


def close(got, want, tolerance=1e-3):
    assert got.device.type == "npu"
    torch.testing.assert_close(got.cpu(), want, atol=tolerance, rtol=tolerance)


def on_two(function):
    tilenpu.node(2, check=True).run(lambda rank: function(rank.index))


def test_products():
    a, b, bias, x3 = randn(0, 2, 6, 20), randn(1, 2, 20, 24), randn(2, 24), randn(3, 2, 3, 24)
    total = (a @ b + bias).sum(0)

    def main(me):
        own = a[me].npu(), b[me].npu()
        out, rows = torch_npu.npu_all_gather_base_mm(*own, GROUP, 2)
        close(out, a.flatten(0, 1) @ b[me])
        close(rows, a.flatten(0, 1))
        out = torch_npu.npu_mm_reduce_scatter_base(*own, GROUP, 2, bias=bias.npu())
        close(out, total.chunk(2)[me])
        out = torch_npu.npu_mm_all_reduce_base(
            own[0].view(2, 3, 20), own[1], GROUP, bias=bias.npu(), x3=x3.npu()
        )
        close(out, total.view(2, 3, 24) + 2 * x3)

    on_two(main)


@pytest.mark.parametrize("version", ["", "_v2"])
def test_experts(version):
    dispatch = getattr(torch_npu, f"npu_moe_distribute_dispatch{version}")
    combine = getattr(torch_npu, f"npu_moe_distribute_combine{version}")
    x, weights, smoothing = randn(0, 2, 3, 32), randn(1, 2, 3, 2), randn(2, 4, 32)
    ids = torch.tensor([[[0, 3], [3, 1], [0, 2]], [[2, 0], [3, 2], [1, 3]]], dtype=torch.int32)
    active = torch.tensor([[True, True, True], [True, True, False]])
    order = [[0, 2, 3, 1], [2, 3, 4, 0, 1, 4]]

    def main(me):
        own, group, mask = ids[me].npu(), (GROUP, 2, me, 4), active[me].npu()
        rows, _, index, counts, ends, _, factors = dispatch(
            x[me].npu(), own, *group, x_active_mask=mask, expert_scales=weights[me].npu()
        )
        copies, count = x.flatten(0, 1)[order[me]], len(order[me])
        assert rows.shape == (12, 32)
        assert len(index) == (12 * 128 if version else 6)
        close(rows[:count], copies)
        assert index[:4].tolist() == [[0, 0, 1, 0], [0, 0, 0, 1]][me]
        assert counts.tolist() == [[3, 1], [3, 3]][me]
        assert ends.tolist() == [[2, 3, 4, 4], [1, 3, 5, 6]][me]
        close(factors[:1], weights[0, [0, 2][me], me : me + 1])
        out = combine(rows * 2, own, index, ends, weights[me].npu(), *group, x_active_mask=mask)
        close(out, 2 * x[me] * (weights[me].sum(1) * active[me])[:, None])

        options = {"quant_mode": 2, "scales": smoothing.npu(), "expert_token_nums_type": 0}
        rows, scales, _, totals, *_ = dispatch(
            x[me].npu(), own, *group, x_active_mask=mask, **options
        )
        assert rows.dtype == torch.int8
        assert totals.tolist() == counts.cumsum(0).tolist()
        smoothed = copies * smoothing[2 * me : 2 * me + 2].repeat_interleave(counts.cpu(), 0)
        close((rows * scales[:, None])[:count], smoothed, 0.03)

    on_two(main)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: torch_npu.npu_mm_all_reduce_base(x, x, "world"), "not a name that get_hccl"),
        (lambda x: torch_npu.npu_all_gather_base_mm(x, x, GROUP, 4), "has 2 ranks, not 4"),
        (lambda x: torch_npu.npu_mm_all_reduce_base(x, x, GROUP, dequant_scale=x), "dequant_scale"),
        (
            lambda x: torch_npu.npu_moe_distribute_dispatch(x, x.int(), GROUP, 2, 0, 4),
            "rank 1 is not number 0",
        ),
    ],
)
def test_refusals(call, message):
    with pytest.raises(tilenpu.Error, match=message):
        on_two(lambda me: call(torch.ones(2, 2).npu()))
