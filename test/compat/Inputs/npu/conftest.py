import torch
import torch_npu  # noqa: F401  # the plugin must have provided it by now

torch.npu.set_device(0)
