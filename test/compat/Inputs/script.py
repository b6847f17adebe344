import sys

import torch
import torch_npu
import triton
import triton.language as tl


@triton.jit
def count(out, N: tl.constexpr):
    tl.store(out + tl.arange(0, N), tl.arange(0, N))


if __name__ == "__main__":
    out = torch.empty(int(sys.argv[1]), dtype=torch.int32).npu()
    count[(1,)](out, len(out))
    print(torch_npu.npu.get_device_name(), out)
