import sys

import torch
import torch.distributed as dist
import torch.multiprocessing as mp


def work(rank, store):
    dist.init_process_group("hccl", f"file://{store}", rank=rank, world_size=2, device_id=rank)
    dist.all_reduce(x := torch.ones(1, device=f"npu:{rank}"))
    if rank == 1:
        print(x)


if __name__ == "__main__":
    mp.spawn(work, args=[sys.argv[1]], nprocs=2)
