import torch
import triton
import triton.language as tl
import triton.language.extra.cann.extension as al
from triton.language.extra.cann.libdevice import tanh

SCALE = tl.constexpr(2.0)


@triton.jit
def squash(x, DTYPE: tl.constexpr):
    return tanh(x * SCALE).to(DTYPE)


@triton.jit
def first_half(x, out, flag, BODY: tl.constexpr):
    tile = BODY(tl.load(x + tl.arange(0, 32)), tl.float16)
    tl.store(out + tl.arange(0, 16), al.extract_slice(tile, (0,), (16,), (1,)), flag)


@triton.jit
def take(x, index, out):
    at = tl.load(index + tl.arange(0, 32))
    tl.store(out + tl.arange(0, 32), tl.load(x + at, at >= 0, 0.0))


@triton.jit
def double(x, N: tl.constexpr):
    tl.store(x + tl.arange(0, N), 2 * tl.load(x + tl.arange(0, N)))


x = torch.linspace(-1, 1, 1 << 17, device="npu")
first_half[(1,)](x, torch.empty(16, dtype=torch.float16, device="npu"), True, squash)
take[(1,)](x, torch.arange(32, device="npu").int() - 5, torch.empty(32, device="npu"))
double[(1,)](x, 64)
double[(1,)](x, x.numel())
print("first:", x[0].item())
