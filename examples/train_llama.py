"""Trains a tiny Llama on several ranks. Nothing here is particular to tilenpu.

    TILENPU_COMPAT=npu torchrun --standalone --nproc-per-node=2 train_llama.py
    torchrun --standalone --nproc-per-node=2 train_llama.py --backend=gloo

For each way of sharing the work, it prints each step's loss, and how far the weights have moved.
"""

import argparse
import os

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.distributed.fsdp.wrap import ModuleWrapPolicy
from torch.distributed.tensor import DTensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel
from transformers import LlamaConfig, LlamaForCausalLM

CONFIG = LlamaConfig(
    vocab_size=101,
    hidden_size=64,
    intermediate_size=128,
    num_hidden_layers=2,
    num_attention_heads=8,
    num_key_value_heads=4,
    use_cache=False,
)


def with_ddp(model, device, mesh):
    return DistributedDataParallel(model, device_ids=None if device.type == "cpu" else [device])


def with_fsdp(model, device, mesh):
    policy = ModuleWrapPolicy({type(model.model.layers[0])})
    return FullyShardedDataParallel(model, auto_wrap_policy=policy, device_id=device)


def with_fully_shard(model, device, mesh):
    for layer in model.model.layers:
        fully_shard(layer, mesh=mesh)
    return fully_shard(model, mesh=mesh)


def with_tensor_parallel(model, device, mesh):
    columns = [f"self_attn.{name}_proj" for name in "qkv"] + ["mlp.gate_proj", "mlp.up_proj"]
    plan = {name: ColwiseParallel() for name in columns}
    plan |= {name: RowwiseParallel() for name in ("self_attn.o_proj", "mlp.down_proj")}
    for layer in model.model.layers:
        parallelize_module(layer, mesh, plan)
    return model


WAYS = {
    "ddp": with_ddp,
    "fsdp": with_fsdp,
    "fully_shard": with_fully_shard,
    "tensor": with_tensor_parallel,
}


def local_weights(model):
    weights = (
        each.to_local() if isinstance(each, DTensor) else each for each in model.parameters()
    )
    return torch.cat([each.detach().flatten() for each in weights])


def train(way, device, mesh, steps):
    torch.manual_seed(0)
    model = WAYS[way](LlamaForCausalLM(CONFIG).to(device), device, mesh)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.2, momentum=0.9, foreach=False)
    # Tensor parallel ranks work on one batch, and the others each on its own.
    batches = torch.Generator().manual_seed(0 if way == "tensor" else dist.get_rank())
    tokens = torch.randint(CONFIG.vocab_size, (2, 16), generator=batches).to(device)
    start, figures = local_weights(model), []
    for _ in range(steps):
        loss = model(input_ids=tokens, labels=tokens).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        figures.append(loss.detach())
    means = torch.stack([*figures, (local_weights(model) - start).norm()]) / dist.get_world_size()
    dist.all_reduce(means)
    if dist.get_rank() == 0:
        *losses, moved = (f"{each:.6f}" for each in means.tolist())
        print(f"{way}: losses {' '.join(losses)} moved {moved}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--backend", choices=["hccl", "gloo"], default="hccl")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS))
    parser.add_argument("--steps", type=int, default=4)
    flags = parser.parse_args()
    device = torch.device("cpu")
    if flags.backend == "hccl":
        import torch_npu

        device = torch.device("npu", int(os.environ["LOCAL_RANK"]))
        torch_npu.npu.set_device(device)
    dist.init_process_group(flags.backend)
    mesh = init_device_mesh(device.type, (dist.get_world_size(),))
    for way in flags.ways:
        train(way, device, mesh, flags.steps)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
