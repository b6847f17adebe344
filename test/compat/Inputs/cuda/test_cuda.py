import pytest
import torch
import triton
import triton.language as tl


@triton.jit
def scale(x, out, factor):
    i = tl.arange(0, 8)
    tl.store(out + i, tl.load(x + i) * factor)


class Triple(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        out = torch.empty(8, device="cuda")
        scale[(1,)](x.contiguous(), out, 3.0, num_warps=8, num_stages=2)
        return out

    backward = forward


def test_tensors_report_cuda():
    device = triton.runtime.driver.active.get_active_torch_device()
    for x in (torch.ones(2).cuda(), torch.ones(2).to("cuda:0"), torch.ones(2, device=device)):
        assert (x.device, x.is_cuda, x.cpu().is_cuda) == (torch.device("cuda", 0), True, False)
    assert torch.nn.Linear(2, 2).to("cuda").weight.is_cuda


def test_queries():
    target = triton.runtime.driver.active.get_current_target()
    assert (target.backend, target.arch, torch.cuda.get_device_capability()) == ("cuda", 80, (8, 0))
    assert torch.cuda.is_available()
    assert torch.cuda.get_device_properties("cuda").multi_processor_count == 48


def test_kernels_run_forward_and_backward():
    x = torch.arange(8.0, device="cuda", requires_grad=True)
    y = Triple.apply(x)
    (y * 1).sum().backward()
    assert (y.tolist(), x.grad.tolist()) == ([0, 3, 6, 9, 12, 15, 18, 21], [3] * 8)


def test_an_occupancy_can_be_computed():
    x = torch.ones(8, device="cuda")
    kernel = scale[(1,)](x, torch.empty_like(x), 3.0, num_warps=8, num_stages=2)
    properties = triton.runtime.driver.active.utils.get_device_properties(0)
    assert properties["max_num_regs"] // kernel.n_regs > 0
    assert properties["max_shared_mem"] // kernel.metadata.shared > 0


@triton.autotune([triton.Config({"BLOCK": 16})], key=["n", "no_longer_an_argument"])
@triton.jit
def fill_block(out, n, BLOCK: tl.constexpr):
    block = tl.make_block_ptr(out, (n,), (1,), (0,), (BLOCK,), (0,))
    tl.store(block, tl.full((BLOCK,), 1.0, tl.float32), boundary_check=(0,))


@pytest.mark.parametrize("n", [9, 0])
def test_block_pointers_and_empty_tensors(n):
    out = torch.empty(n, device="cuda")
    fill_block[(1,)](out, n)
    assert out.tolist() == [1] * n


def test_the_calls_of_a_generated_wrapper():
    with torch.cuda._DeviceGuard(0):
        out = torch._C._dynamo.guards._empty_strided_cuda((8,), (1,), torch.float32)
        kernel = scale.warmup(out, out, 2.0, grid=(1,))
        x = torch.ones(8, device="cuda")
        kernel[1, 1, 1](x, out, 2.0, stream=torch._C._cuda_getCurrentRawStream(0))
    assert (out.is_cuda, out.tolist()) == (True, [2] * 8)


@triton.jit
def widen(x, out, n):
    i = tl.arange(0, 4)
    tl.store(out + i, tl.load(x + i, (i < n) & (n > 0)[:, None]).to(tl.float32))


def test_masked_eight_bit_floats_and_a_scalar_with_a_spare_colon():
    x, out = torch.ones(3, device="cuda").to(torch.float8_e5m2), torch.empty(4, device="cuda")
    widen[(1,)](x, out, 3)
    assert out.tolist() == [1, 1, 1, 0]
