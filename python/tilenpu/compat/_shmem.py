"""Stand-ins for Triton-distributed's Ascend port, and for `shmem`, the host side of its memory."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum
from types import SimpleNamespace
from typing import Any

import torch
from triton.language.core import builtin

from tilenpu import language
from tilenpu._adapters.torch.shared_memory import on_device
from tilenpu._node import symmetric_zeros
from tilenpu._simulator.node.members import current_member
from tilenpu._support.errors import ArgumentError
from tilenpu.compat import _swizzles
from tilenpu.compat._modules import exports, provide

OpEngineType = Enum("OpEngineType", "MTE SDMA ROCE")


@dataclass
class InitAttr:
    my_rank: int = 0
    n_ranks: int = 1
    local_mem_size: int = 0
    ip_port: str = ""
    """Nothing listens there: the ranks have met already, in their process group."""
    option_attr: SimpleNamespace = field(default_factory=SimpleNamespace)


def aclshmem_init(attributes: InitAttr) -> int:
    member = current_member("aclshmem_init")
    if (attributes.my_rank, attributes.n_ranks) != (member.rank, member.ranks):
        raise ArgumentError(
            f"aclshmem_init is told that this is rank {attributes.my_rank} of "
            f"{attributes.n_ranks}, but it is rank {member.rank} of {member.ranks}"
        )
    member.barrier(call="aclshmem_init")
    return 0


def aclshmem_create_tensor(
    shape: Sequence[int], dtype: torch.dtype = torch.float32, device_id: int = 0
) -> torch.Tensor:
    return on_device(symmetric_zeros(current_member("aclshmem_create_tensor"), shape, dtype))


@builtin
def int_p(dest: Any, value: Any, pe: Any, _semantic: Any = None) -> None:
    language.notify(dest, pe, value, _semantic=_semantic)


def _succeed(*args: Any) -> int:
    """There is no connection to secure or to close, and memory goes with its last tensor."""
    return 0


def install() -> None:
    provide(
        "shmem",
        InitAttr=InitAttr,
        OpEngineType=OpEngineType,
        aclshmem_init=aclshmem_init,
        aclshmem_create_tensor=aclshmem_create_tensor,
        my_pe=lambda: current_member("my_pe").rank,
        pe_count=lambda: current_member("pe_count").ranks,
        **dict.fromkeys(("aclshmem_finalize", "aclshmem_finialize"), _succeed),
        **dict.fromkeys(("aclshmem_free_tensor", "set_conf_store_tls"), _succeed),
    )
    provide("triton_dist")
    provide("triton_dist.language", **exports(language))
    provide("triton_dist.language.extra")
    provide(
        "triton_dist.language.extra.libshmem_device",
        barrier_all=language.barrier_all,
        barrier_all_vec=language.barrier_all,
        my_pe=language.rank,
        n_pes=language.num_ranks,
        remote_ptr=language.symm_at,
        int_p=int_p,
    )
    provide("triton_dist.language.extra.ascend")
    provide("triton_dist.language.extra.ascend.algorithm", **exports(_swizzles))
