"""Runs PyTorch's own tests of collectives on hccl, all in one set of processes.

    TILENPU_COMPAT=npu torchrun --standalone --nproc-per-node=3 collectives.py [PATTERN]

They are those of `torch.testing._internal.distributed.distributed_test`, which torch ships. In
memory, its calls of CUDA are renamed to the NPU, which is also the default device. Tests for the
CPU and tests for NCCL both run, each in a new world.
"""

import os
import re
import sys
import tempfile
import traceback
import unittest
import warnings
from collections import Counter
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

import torch
import torch.distributed as dist
from torch.testing._internal import common_distributed, common_utils

from tilenpu._simulator.node.members import leave_as_process

COLLECTIVES = (
    "test_(get_rank_|destroy|new_subgroups(?!_with_group)|coalescing|batch_isend|send_recv|isend|irecv|broadcast"
    "|reduce|all_|scatter|gather|barrier|nccl_backend_bool)(?!.*(profiler|timeout))"
)
RENAMED = {
    ".cuda(": ".npu(",
    "torch.cuda.": "torch.npu.",
    "torch.DoubleTensor(1)": "torch.empty(1, dtype=torch.float64)",
    '"cuda': '"npu',
    '"nccl"': '"hccl"',
}


def load_tests():
    """Without the decorators that choose by backend. Those that count GPUs count ranks."""

    def gate(*args):
        return lambda test: test

    def skip_if(condition, reason):
        line = sys._getframe(1).f_lineno
        return gate() if "BACKEND" in lines[line - 1] + lines[line] else stock(condition, reason)

    def needs(count):
        return unittest.skipIf(size < count, f"needs {count} ranks")

    spec = find_spec("torch.testing._internal.distributed.distributed_test")
    source, size = Path(spec.origin).read_text(), int(os.environ["WORLD_SIZE"])
    for old, new in RENAMED.items():
        source = source.replace(old, new)
    lines, stock = source.splitlines(), common_utils.skip_but_pass_in_sandcastle_if
    common_utils.skip_but_pass_in_sandcastle_if = skip_if
    vars(common_distributed).update(
        nccl_skip_if_lt_x_gpu=gate,
        require_n_gpus_for_nccl_backend=gate,
        requires_nccl_version=gate,
        skip_if_lt_x_gpu=needs,
        skip_if_no_gpu=gate(),
        skip_if_small_worldsize=needs(3),
        init_multigpu_helper=lambda size, backend: {rank: [rank] for rank in range(size)},
    )
    features = common_distributed.DistTestCases.backend_feature
    features["npu"] = set()
    for backends in features.values():
        backends.add("hccl")
    module = sys.modules[spec.name] = ModuleType(spec.name)
    exec(compile(source, spec.origin, "exec"), vars(module))

    class Tests(common_utils.TestCase, module.DistributedTest._DistTestBase):
        rank, world_size = int(os.environ["RANK"]), size

        def _barrier(self, *args, **kwargs):
            """Theirs polls files, to keep tests apart."""

    return Tests


def outcome_of(test):
    try:
        with torch.device("npu"):
            test()
    except (unittest.SkipTest, SystemExit) as reason:
        return "skipped", str(reason)
    except Exception:
        return "failed", traceback.format_exc(limit=-4)
    return "passed", ""


def main(pattern=COLLECTIVES):
    warnings.simplefilter("ignore")
    os.environ.update(BACKEND="hccl", TEMP_DIR=tempfile.gettempdir())
    store, rank, size = next(dist.rendezvous("env://"))
    tests, counts = load_tests(), Counter()
    for name in filter(re.compile(pattern).match, dir(tests)):
        torch.manual_seed(0)
        torch.npu.set_device(rank)
        dist.init_process_group(
            "hccl", store=dist.PrefixStore(name, store), rank=rank, world_size=size
        )
        outcome, details = outcome_of(getattr(tests(name), name))
        leave_as_process()  # so that no rank waits for one that has failed
        if dist.is_initialized():
            dist.destroy_process_group()
        store.set(f"{name} on {rank}", f"{outcome} {details}")
        reports = [store.get(f"{name} on {each}").decode() for each in range(size)]
        outcome, _, details = min(reports).partition(" ")
        counts[outcome] += 1
        if rank == 0 and outcome != "passed":
            print(name, outcome, details, flush=True)
    if rank == 0:
        print(f"{size} ranks:", ", ".join(f"{n} {outcome}" for outcome, n in counts.most_common()))


if __name__ == "__main__":
    main(*sys.argv[1:])
