"""Operators for torch tensors, written in Triton, which run on the simulated device."""

from tilenpu.ops._attention import attention, packed_attention
from tilenpu.ops._collectives.experts import combine_tokens, dispatch_tokens
from tilenpu.ops._collectives.messages import recv, send
from tilenpu.ops._collectives.products import (
    all_gather_matmul,
    matmul_all_reduce,
    matmul_reduce_scatter,
)
from tilenpu.ops._collectives.reductions import all_reduce, reduce, reduce_scatter
from tilenpu.ops._collectives.transfers import all_gather, all_to_all, broadcast
from tilenpu.ops._convolutions import convolution
from tilenpu.ops._grouped import grouped_matmul, int8_matmul
from tilenpu.ops._images import preprocess_images
from tilenpu.ops._images.jpeg import decode_jpeg
from tilenpu.ops._losses import cross_entropy
from tilenpu.ops._orders import sort, top_k
from tilenpu.ops._paged import paged_attention, store_in_cache
from tilenpu.ops._products import matmul
from tilenpu.ops._rotary import rotary
from tilenpu.ops._routing import choose_experts, permute_tokens, unpermute_tokens
from tilenpu.ops._rows import add_rms_norm, layer_norm, quantise, rms_norm, swiglu
from tilenpu.ops._sampling import sample

__all__ = [
    "add_rms_norm",
    "all_gather",
    "all_gather_matmul",
    "all_reduce",
    "all_to_all",
    "attention",
    "broadcast",
    "choose_experts",
    "combine_tokens",
    "convolution",
    "cross_entropy",
    "decode_jpeg",
    "dispatch_tokens",
    "grouped_matmul",
    "int8_matmul",
    "layer_norm",
    "matmul",
    "matmul_all_reduce",
    "matmul_reduce_scatter",
    "packed_attention",
    "paged_attention",
    "permute_tokens",
    "preprocess_images",
    "quantise",
    "recv",
    "reduce",
    "reduce_scatter",
    "rms_norm",
    "rotary",
    "sample",
    "send",
    "sort",
    "store_in_cache",
    "swiglu",
    "top_k",
    "unpermute_tokens",
]
