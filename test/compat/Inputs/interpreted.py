import torch
import triton
import triton.language as tl
import triton.language.extra.cann.extension as al
from triton.language.extra.cann.extension import get_element


@triton.jit
def pick(x, out):
    tile = tl.load(x + tl.arange(0, 12))
    part = al.sort(al.extract_slice(tile, (2,), (3,), (2,)), descending=True)
    tl.store(out + tl.arange(0, 3), part + get_element(tile, (10,)))


out = torch.zeros(3, device="npu")
pick[(1,)](torch.arange(12.0, device="npu"), out)
print(out.tolist())
