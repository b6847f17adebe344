"""Each of three ranks runs all of this."""

import copy
import io
import os
import warnings
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
import torch_npu
from torch import nn
from torch.distributed.algorithms.join import Join
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.distributed.tensor import Replicate, Shard, distribute_tensor, rand
from torch.nn.parallel import DistributedDataParallel

import tilenpu

RANK = int(os.environ["LOCAL_RANK"])
DEVICE = torch.device("npu", RANK)
NEXT, PREVIOUS = (RANK + 1) % 3, (RANK - 1) % 3


@pytest.fixture(scope="module", autouse=True)
def world():
    torch.npu.set_device(RANK)
    dist.init_process_group(device_id=DEVICE)
    yield
    dist.destroy_process_group()


def floats(*values):
    return torch.tensor(values, dtype=torch.float32, device="npu")


def test_the_backend_is_the_default_of_the_device():
    assert (dist.get_backend(), dist.is_hccl_available()) == ("hccl", True)
    assert dist.group.WORLD._get_backend(DEVICE).get_hccl_comm_name(RANK) == "hccl:0,1,2"
    with pytest.raises(RuntimeError, match="device type cpu"):
        dist.all_reduce(torch.ones(1))


def test_devices_have_numbers():
    x = torch.ones(2)
    made = [x.npu(), x.to(RANK), x.to("npu"), torch.ones(2, device="npu") + 1, x.npu().double()]
    assert {each.device for each in made} == {DEVICE}
    assert made[0].to("npu") is made[0]
    assert (torch.npu.current_device(), torch.npu.device_count()) == (RANK, 3)
    assert (x.to("npu:2") * 2).device == torch.device("npu", 2)
    with torch.npu.device(NEXT):
        assert x.npu().device.index == torch.accelerator.current_device_index() == NEXT
    with torch.inference_mode():
        assert (x.npu().add_(1).is_inference(), x.npu().device) == (True, DEVICE)


def test_a_tensor_that_another_rank_saved():
    file = io.BytesIO()
    torch.save(floats(RANK), file)
    files = [None] * 3
    dist.all_gather_object(files, file.getvalue())
    loaded = [torch.load(io.BytesIO(each)) for each in files]
    assert [(each.item(), each.device.index) for each in loaded] == [(0, 0), (1, 1), (2, 2)]


def test_collectives_are_launches():
    x = floats(RANK, 10)
    with tilenpu.device(check=True) as device:
        work = dist.all_reduce(x, async_op=True)
    assert (work.wait(timedelta(seconds=1)), work.is_completed()) == (True, True)
    assert work.get_future().wait()[0].tolist() == x.tolist() == [3, 30]
    assert ["all_reduce" in each.name for each in device.launches] == [True]


def test_one_rank_may_time_its_launches():
    start, end, x = torch.npu.Event(enable_timing=True), torch.npu.Event(True), floats(1)
    if RANK == 1:
        start.record()
    dist.all_reduce(x)
    end.record()
    assert x.item() == 3
    assert RANK != 1 or start.elapsed_time(end) > 0


def test_collectives_with_a_root():
    x = floats(RANK, 0, RANK, 0)[::2]
    dist.reduce(x, 1)
    assert x.tolist() == [3 if RANK == 1 else RANK] * 2
    parts = [floats(0, 0) for _ in range(3)] if RANK == 2 else None
    dist.gather(x, parts, 2)
    dist.scatter(x, parts and parts[::-1], 2)
    assert x.tolist() == [[2, 3, 0][RANK]] * 2
    dist.broadcast(x, 1)
    assert x.tolist() == [3, 3]


def test_lists_of_unequal_tensors():
    parts, own = [floats(*[0] * size) for size in range(3)], floats(*[RANK] * RANK)
    dist.all_gather(parts, own)
    assert [each.tolist() for each in parts] == [[], [1], [2, 2]]
    dist.reduce_scatter(own, parts)
    assert (own.tolist(), parts[2].tolist()) == ([3 * RANK] * RANK, [2, 2])
    dist.all_to_all(parts, [floats(*[10 * RANK + peer] * RANK) for peer in range(3)])
    assert [each.tolist() for each in parts] == [[], [10 + RANK], [20 + RANK] * 2]


def test_a_receive_may_come_before_its_send():
    first, second = floats(0), floats(0)
    works = [dist.irecv(each, PREVIOUS) for each in (first, second)]
    assert not works[0].is_completed()
    dist.barrier()
    dist.isend(floats(RANK), NEXT)
    dist.send(floats(RANK + 10), NEXT)
    works[1].wait()
    assert (first.item(), second.item()) == (PREVIOUS, PREVIOUS + 10)


@pytest.mark.parametrize("way", ["batch", "coalesced", "synchronize", "any"])
def test_ways_to_wait_for_a_receive(way):
    x, own = floats(-1), floats(RANK)
    if way == "batch":
        calls = [dist.P2POp(dist.irecv, x, PREVIOUS), dist.P2POp(dist.isend, own, NEXT)]
        assert all(work.wait() for work in dist.batch_isend_irecv(calls))
    elif way == "coalesced":
        with dist._coalescing_manager(device=DEVICE):
            dist.irecv(x, PREVIOUS), dist.isend(own, NEXT)
    elif way == "synchronize":
        dist.irecv(x, PREVIOUS), dist.isend(own, NEXT), torch.npu.synchronize()
    else:
        dist.send(own, NEXT, tag=5)
        assert dist.recv(x, tag=5) == PREVIOUS
    assert x.item() == PREVIOUS


def test_subgroups():
    options = torch_npu._C._distributed_c10d.ProcessGroupHCCL.Options()
    group, x = dist.new_group([2, 0], pg_options=options, sort_ranks=False), floats(RANK)
    if RANK != 1:
        whole = floats(0, 0)
        dist.all_gather_single(whole, x, group)
        assert whole.tolist() == [2, 0]
        assert group._get_backend(DEVICE).get_hccl_comm_name(RANK) == "hccl:2,0"


def test_a_group_with_gloo_for_the_cpu():
    group = dist.new_group(backend="cpu:gloo,npu:hccl")
    for x in (torch.ones(1), floats(1)):
        dist.all_reduce(x, group=group)
        assert x.item() == 3


def test_a_group_while_torch_debugs_in_detail():
    dist.set_debug_level(dist.DebugLevel.DETAIL)
    group = dist.new_group()
    dist.set_debug_level(dist.DebugLevel.OFF)
    dist.all_reduce(x := floats(1), group=group)
    assert x.item() == 3


def test_groups_of_the_same_ranks_are_kept_apart():
    groups, x = [dist.group.WORLD, dist.new_group()], floats(0)
    for index, group in enumerate(groups):
        dist.send(floats(index), NEXT, group)
    for index in (1, 0):
        dist.recv(x, PREVIOUS, groups[index])
        assert x.item() == index
    with pytest.raises(tilenpu.ArgumentError, match="in the group"):
        dist.all_reduce(x, group=groups[RANK == 0])


def test_functional_collectives_and_meshes():
    mesh = init_device_mesh("npu", (3,))
    assert functional.all_reduce(floats(RANK), "sum", mesh).tolist() == [3]
    whole = distribute_tensor(floats(1, 2, 3, 4), mesh, [Shard(0)])
    assert (2 * whole).full_tensor().tolist() == [2, 4, 6, 8]


def test_shards_draw_different_numbers_and_replicas_the_same():
    torch.manual_seed(7)
    mesh = init_device_mesh("npu", (3,))
    first, second, replica = (
        rand(12, device_mesh=mesh, placements=[each]) for each in (Shard(0), Shard(0), Replicate())
    )
    assert len({*first.full_tensor().tolist(), *second.full_tensor().tolist()}) == 24
    dist.broadcast(of_root := replica.to_local().clone(), 0)
    assert (of_root.tolist(), torch.npu.initial_seed()) == (replica.to_local().tolist(), 7)


def test_collectives_in_a_compiled_graph():
    @torch.compile(fullgraph=True)
    def step(x):
        dist.all_reduce(doubled := 2 * x)
        return doubled

    assert [step(floats(RANK, k)).tolist() for k in (1, 2)] == [[6, 6], [6, 12]]


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda: dist.broadcast(floats(1), 0), r"broadcast\(1 float32\)"),
        (lambda: dist.all_reduce(floats(1, 2)), r"all_reduce\(2 float32\)"),
        (lambda: dist.all_reduce(floats(1).int()), r"all_reduce\(1 int32\)"),
        (lambda: dist.all_reduce(floats(1), dist.ReduceOp.MAX), "op='max'"),
        (dist.barrier, r"barrier\(\)"),
    ],
)
def test_ranks_that_disagree(call, named):
    with pytest.raises(tilenpu.ArgumentError, match=named) as raised:
        call() if RANK == 1 else dist.all_reduce(floats(1))
    assert "all_reduce(1 float32" in str(raised.value)
    assert str(raised.value).count("test_rank.py") == 2


def test_wrong_arguments():
    with pytest.raises(tilenpu.ArgumentError, match="2 tensors for 3 ranks"):
        dist.all_gather([floats(0), floats(0)], floats(0))
    with pytest.raises(tilenpu.ArgumentError, match="1 elements, but 2 in its list"):
        dist.all_gather([floats(0, 0)] * 3, floats(0))
    with pytest.raises(ValueError, match="one is on 'cpu'"):
        dist.all_gather_single(torch.zeros(3), floats(0))
    with pytest.raises(tilenpu.UnsupportedError, match="PREMUL_SUM"):
        dist.all_reduce(floats(0), dist._make_nccl_premul_sum(2.0))


def test_forked_workers_do_no_harm():
    for batch in torch.utils.data.DataLoader([1.0, 2.0], num_workers=1, pin_memory=True):
        dist.all_reduce(x := batch.float().npu())
        assert x.item() == 3 * batch.item()
    dist.barrier()


def with_ddp(model):
    model.spare = nn.Parameter(floats(0))
    return DistributedDataParallel(model.to(RANK), [RANK], find_unused_parameters=True)


def with_fsdp(model):
    return FullyShardedDataParallel(model, device_id=RANK)


def with_fully_shard(model):
    fully_shard(model[0])
    return fully_shard(model)


@pytest.mark.parametrize("wrap", [with_ddp, with_fsdp, with_fully_shard])
def test_training_matches_one_process(wrap):
    torch.manual_seed(0)
    alone = nn.Sequential(nn.Conv1d(2, 4, 1, bias=False), nn.BatchNorm1d(4), nn.Conv1d(4, 1, 1))
    x, results = torch.randn(6, 2, 5), []
    for model, batch in (
        (wrap(nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(alone))), x[RANK::3].npu()),
        (alone, x),
    ):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
        for _ in range(2):
            optimizer.zero_grad()
            model(batch).sin().mean().backward()
            optimizer.step()
        results.append(model.eval()(x.to(batch.device)).cpu())
    torch.testing.assert_close(*results)


def test_ranks_with_more_batches_than_others():
    model = DistributedDataParallel(nn.Linear(1, 1, bias=False).npu(), [RANK])
    with warnings.catch_warnings(action="ignore"), Join([model]):
        for _ in range(RANK + 1):
            model.zero_grad()
            model(floats(3)).backward()
    assert model.module.weight.grad.item() == 3 - RANK
