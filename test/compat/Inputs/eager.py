"""Eager ops of the `npu` mode, whose values are the CPU's wherever they run."""

import warnings

import torch
import torch_npu  # noqa: F401

import tilenpu


def training(x, weight):
    weight.requires_grad_()
    (x @ weight).relu().sum().backward()
    return weight.grad


def updates(x, weight):
    x[1:, ::2].mul_(2)
    with torch.inference_mode():
        return x, torch.add(weight, 1, out=weight.new_empty(0)), weight * -0.0, weight * 0.0


def without_kernel(x, weight):
    return torch.linalg.ldl_factor_ex(weight)[0]


for function in (training, updates, without_kernel):
    inputs = torch.randn(5, 8), torch.randn(8, 8)
    with tilenpu.device(check=True) as device, warnings.catch_warnings(record=True) as warned:
        got = function(*(x.npu() for x in inputs))
    torch.testing.assert_close(got, function(*inputs), check_device=False, atol=1e-4, rtol=1e-4)
    print(function.__name__, len(device.launches), *(each.message for each in warned))
try:
    torch.empty(2, device="npu") + torch.empty(3, device="npu")
except RuntimeError as error:
    print(error)
