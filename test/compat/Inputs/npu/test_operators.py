import pytest
import torch
import torch_npu
from torch.nn import functional

import tilenpu

TRIANGLE = torch.ones(2048, 2048, dtype=torch.bool).triu(1).npu()


def randn(*size):
    return torch.randn(size, generator=torch.Generator().manual_seed(sum(size))).npu()


def close(got, want):
    torch.testing.assert_close(got.cpu(), want.cpu(), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("layout", ["BSND", "SBH"])
def test_fusion_attention_with_a_compressed_causal_mask(layout):
    q, k, v = randn(2, 5, 2, 16), randn(2, 9, 2, 16), randn(2, 9, 2, 16).flip(1)
    heads, seen = (x.cpu().transpose(1, 2) for x in (q, k, v)), torch.ones(5, 9).tril(4).bool()
    want = functional.scaled_dot_product_attention(*heads, seen, scale=0.3).transpose(1, 2)
    if layout == "SBH":
        q, k, v, want = (x.transpose(0, 1).flatten(2) for x in (q, k, v, want))
    got = torch_npu.npu_fusion_attention(
        q, k, v, 2, layout, atten_mask=TRIANGLE, scale=0.3, sparse_mode=3
    )
    close(got[0], want)


def test_a_layer_of_experts():
    x, w, probs = randn(6, 16), randn(3, 16, 32), randn(6, 2)
    experts = torch.tensor(
        [[0, 2], [1, 2], [2, 0], [0, 1], [2, 1], [0, 2]], dtype=torch.int32
    ).npu()
    normed, _ = torch_npu.npu_rms_norm(x, torch.ones(16).npu())
    rows, places = torch_npu.npu_moe_token_permute(normed, experts)
    counts = torch.tensor([4, 3, 5]).npu()
    [rows] = torch_npu.npu_grouped_matmul(
        [rows], [w], group_list=counts, split_item=2, group_type=0, group_list_type=1
    )
    got = torch_npu.npu_moe_token_unpermute(torch_npu.npu_swiglu(rows), places, probs)
    normed = functional.rms_norm(x.cpu(), (16,), eps=1e-6)
    gate, value = torch.einsum("td,tkdn->tkn", normed, w.cpu()[experts.cpu()]).chunk(2, -1)
    close(got, (functional.silu(gate) * value * probs.cpu()[..., None]).sum(1))


def test_an_option_that_is_lacking_is_named():
    with pytest.raises(tilenpu.UnsupportedError, match=r"npu_fusion_attention: .* 'keep_prob'"):
        torch_npu.npu_fusion_attention(*[randn(1, 2, 4, 16)] * 3, 2, "BNSD", keep_prob=0.9)


def test_autocast_and_a_bare_compile():
    model, x = torch.nn.Linear(16, 8).npu(), randn(4, 16)
    with torch.autocast("npu", torch.bfloat16), tilenpu.device() as device:
        want, got = model(x), torch.compile(model)(x)
    got.sum().backward()
    assert device.launches
    assert (got.dtype, got.device, model.weight.grad.device) == (torch.bfloat16, x.device, x.device)
    torch.testing.assert_close(got.cpu(), want.cpu(), atol=2e-2, rtol=2e-2)


def attend(q, k, v, seen=None, added=0, scale=0.3):
    """On [position, head, feature]. Also gives the scores."""
    q, k, v = (x.cpu().transpose(0, 1) for x in (q, k, v))
    k, v = (x.repeat_interleave(len(q) // len(k), 0) for x in (k, v))
    scores = (q @ k.mT + added) * scale
    scores = scores if seen is None else scores.masked_fill(~seen, -torch.inf)
    return (scores.softmax(-1) @ v).transpose(0, 1), scores


def band(queries, keys, before=1000, after=0):
    return (
        torch.ones(queries, keys).tril(keys - queries + after).triu(keys - queries - before).bool()
    )


def test_fusion_attention_with_a_band_a_bias_and_its_statistics():
    q, k, v, pse = (
        randn(1, 5, 2, 16),
        randn(1, 9, 1, 16),
        randn(1, 9, 1, 16).flip(1),
        randn(1, 2, 5, 9),
    )
    window = {"atten_mask": TRIANGLE, "sparse_mode": 4, "pre_tockens": 2, "next_tockens": 1}
    got = torch.ops.npu.npu_fusion_attention(q, k, v, 2, "BSND", pse, scale=0.3, **window)
    want, scores = attend(q[0], k[0], v[0], band(5, 9, 2, 1), pse[0].cpu())
    peaks = scores.amax(-1, keepdim=True)
    close(got[0][0], want)
    close(got[1][0], peaks.expand(2, 5, 8))
    close(got[2][0], (scores - peaks).exp().sum(-1, keepdim=True).expand(2, 5, 8))


@pytest.mark.parametrize("ends", [[3, 4], [1, 2]])
def test_inference_on_pages(ends):
    q, k, v, lengths = randn(5, 4, 16), randn(4, 16, 32), randn(4, 16, 32).flip(0), [20, 7]
    table = torch.tensor([[3, 1], [0, -1]], dtype=torch.int32).npu()
    got, totals = torch_npu.npu_fused_infer_attention_score(
        q,
        k,
        v,
        atten_mask=TRIANGLE,
        sparse_mode=3,
        block_table=table,
        block_size=16,
        actual_seq_lengths=ends,
        actual_seq_lengths_kv=lengths,
        input_layout="TND",
        num_heads=4,
        num_key_value_heads=2,
        scale=0.3,
        softmax_lse_flag=True,
    )
    for rows, pages, n in zip((slice(ends[0]), slice(*ends)), table, lengths, strict=True):
        own = (x[pages].view(32, 2, 16)[:n] for x in (k, v))
        want, scores = attend(q[rows], *own, band(len(q[rows]), n))
        close(got[rows], want)
        close(totals[rows, :, 0], scores.logsumexp(-1).T)
    assert not got[ends[-1] :].any()


def test_inference_on_padded_sequences_with_a_mask():
    q, k, v, hidden = randn(2, 2, 5, 16), randn(2, 2, 9, 16), randn(2, 2, 9, 8), randn(2, 5, 12) > 0
    hidden[..., 0] = False
    got, _ = torch_npu.npu_fused_infer_attention_score(
        q[..., :8],
        k[..., :8],
        v,
        query_rope=q[..., 8:],
        key_rope=k[..., 8:],
        atten_mask=hidden,
        actual_seq_lengths=[5, 3],
        actual_seq_lengths_kv=[6],
        num_heads=2,
        input_layout="BNSD_BSND",
        scale=0.3,
    )
    for i, m in enumerate([5, 3]):
        own = (x[i].transpose(0, 1)[:n] for x, n in ((q, m), (k, 6), (v, 6)))
        close(got[i, :m], attend(*own, ~hidden[i, :m, :6].cpu())[0])
    assert not got[1, 3:].any()


def test_a_layer_of_quantised_experts():
    x, w, scales = randn(6, 32), (randn(2, 32, 16) * 30).to(torch.int8), randn(2, 16) / 99
    experts = torch.tensor([[0, 2], [1, 2], [2, 0], [3, 1], [2, 1], [0, 2]]).int().npu()
    rows, places, counts, row_scales = torch_npu.npu_moe_init_routing_v2(
        x, experts, expert_num=4, active_expert_range=[1, 3], quant_mode=1, expert_tokens_num_type=1
    )
    assert counts.tolist() == [3, 5]
    assert places.tolist() == [-1, 3, 0, 4, 5, -1, -1, 1, 6, 2, -1, 7]
    [got] = torch_npu.npu_grouped_matmul(
        [rows],
        [w],
        scale=[scales],
        per_token_scale=[row_scales],
        output_dtype=torch.float32,
        group_list=counts,
        group_list_type=1,
        group_type=0,
        split_item=2,
    )
    restored, weights = rows * row_scales[:, None], w * scales[:, None]
    torch.testing.assert_close(restored[:8], x[[1, 3, 4, 0, 1, 2, 4, 5]], atol=0.02, rtol=0)
    close(got, torch.cat([restored[:3] @ weights[0], restored[3:8] @ weights[1], 0 * got[8:]]))


def test_routing_to_a_fixed_capacity():
    x, experts = randn(4, 32), torch.tensor([[1], [1], [0], [1]]).int().npu()
    rows, places, *_ = torch_npu.npu_moe_init_routing_v2(
        x, experts, expert_num=2, expert_capacity=2, drop_pad_mode=1
    )
    assert places.tolist() == [2, 3, 0, -1]
    close(rows.flatten(0, 1), torch.stack([x[2], 0 * x[0], x[0], x[1]]))


def test_quantised_products_that_give_integers():
    a, b = (randn(2, 5, 32) * 30).to(torch.int8), (randn(2, 32, 16) * 30).to(torch.int8)
    scale, offset, bias = (
        torch.tensor([2.0**-6]).npu(),
        torch.tensor([-7.0]).npu(),
        (randn(16) * 99).int(),
    )
    exact = a.cpu().int() @ b.cpu().int() + bias.cpu()
    close(torch_npu.npu_quant_matmul(a, b, scale, bias=bias, output_dtype=torch.int32), exact)
    got = torch_npu.npu_quant_matmul(
        a, b[0], torch_npu.npu_trans_quant_param(scale, offset), bias=bias
    )
    close(got[0], (exact[0] / 64 - 7).round().clamp(-128, 127).to(torch.int8))


def test_operators_compile():
    def layer(x, gamma):
        return torch_npu.npu_swiglu(torch_npu.npu_rms_norm(x, gamma)[0])

    x, gamma = randn(6, 16), randn(16)
    close(torch.compile(layer, fullgraph=True)(x, gamma), layer(x, gamma))
