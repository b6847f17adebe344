import pytest
import torch
import torch_npu
from torch.nn import functional

import tilenpu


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
    mask = torch.ones(2048, 2048, dtype=torch.bool).triu(1).npu()
    got = torch_npu.npu_fusion_attention(
        q, k, v, 2, layout, atten_mask=mask, scale=0.3, sparse_mode=3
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
