"""The constants of the timing model, each with its source.

"Estimate" marks a figure that nobody has published. "Fitted" marks one that was chosen on the
fitted rows of benchmarks/calibration. The other marks name a public source:

INI    hicann/runtime@681ef76, src/platform/platform_config
DOCS   cannmirror/asc-devkit@0da921b, docs/zh: the guides to architectures 2201 and 3510, and the
       tables of theoretical performance in the API's appendix
COPY   The same repository's example 05_best_practices/04_memory_access/data_copy
BANK   Its example 04_memory_access/bank_conflict_ub
LIB    What the vendor's device library issues, as `python -m benchmarks.library costs` shows
KPP    Ascend/mskpp@065b75c, csrc/prof_data/resource910b.cpp
PTO    hw-native-sys/pto-isa@3186c38, include/pto/costmodel
SHMEM  hicann/shmem@643bfb7, hardware-architecture.md
TGET   pto-isa's kernels/manual/a2a3/tget_bandwidth: one core reads 4 KiB at a time at 5.5 GB/s
TA     triton-lang/triton-ascend, third_party/ascend/costmodel/profiles/microbench, at 255edea
       (instructions), 0447ce5 (launches) and 9abe764 (scalar accesses)
"""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace

from tilenpu._targets import Target
from tilenpu._targets.timing import (
    CubeCosts,
    DmaCosts,
    FunctionCosts,
    LaunchCosts,
    LinkCosts,
    MemoryCosts,
    Path,
    ScalarCosts,
    SyncCosts,
    Timing,
    VectorCosts,
    VectorOp,
    WorkCosts,
)

_KIB = 1 << 10
_MIB = 1 << 20


@dataclass(frozen=True)
class _Part:
    megahertz: int
    l2_size: int
    hbm_share: float = 1
    """Of the bandwidth that was measured on the family's reference part."""

    def nanoseconds(self, time: float) -> float:
        return time * self.megahertz / 1000

    def gigabytes_a_second(self, rate: float) -> float:
        return rate * 1000 / self.megahertz


# Clocks and sizes: INI. The B4's bandwidth is PTO's estimate.
_B2 = _Part(1800, 192 * _MIB)
_B4 = _Part(1500, 96 * _MIB, hbm_share=0.5)
_PARTS = {
    "Ascend910B2": _B2,
    "Ascend910B3": _B2,
    "Ascend910B4": _B4,
    # The rest of a 910C's figures are estimates: each die is taken to be a 910B.
    "Ascend910_9362": _Part(1500, 168 * _MIB),
    **dict.fromkeys(("Ascend910_9372", "Ascend910_9381", "Ascend910_9382"), _B2),
    **dict.fromkeys(("Ascend910_9391", "Ascend910_9392"), _Part(1850, 192 * _MIB)),
    "Ascend950PR_957b": _Part(1650, 112 * _MIB),
    "Ascend950PR_9599": _Part(1800, 128 * _MIB),
    # Estimates: as the part that each is a variant of.
    "Ascend910B2C": _B2,
    "Ascend910B4_1": _B4,
    "Ascend910B4-1": _B4,
}

# Estimates, except that two loads, an addition and a store in a loop take 34 cycles (fitted).
_SCALAR = ScalarCosts(
    op=1,
    division=12,
    routine=60,
    branch=4,
    load=11,
    store=7,
    miss=300,
    cache_size=32 * _KIB,  # DOCS
    cache_line=64,
    issue=10,
    issue_flag=1,
)

# The depth is in DOCS for MTE1 and M on the 910B. The rest are estimates.
_SYNC = SyncCosts(queue_depth=32, flag=4, cross_core_flag=200, grid_flag=600)

_ROW = 5.4  # fitted on copies to L1, and an estimate for the others
_FIX_ROW = 2  # estimate

_VECTOR_OPS = {
    "other": VectorOp(1, 1),  # DOCS
    **dict.fromkeys(("vexp", "vln", "vsqrt"), VectorOp(4, 2)),  # DOCS, PTO
    "vdiv": VectorOp(4, 4),  # DOCS, PTO
    "vgather": VectorOp(25.6, 12.8),  # DOCS
    "vsort": VectorOp(64, 32),  # DOCS
    "fold_blocks": VectorOp(7, 1),  # DOCS
    **dict.fromkeys(("compress", "vgathermask", "vdeinterleave"), VectorOp(2, 2)),  # DOCS
    "vxor": VectorOp(7, 7, steps=4),  # LIB
    # Estimates. The vendor's compiler makes other ops of most of these.
    "vmulext": VectorOp(3, 3, steps=3),
    **dict.fromkeys(("vsin", "vcos", "vtanh", "verf", "vmod"), VectorOp(30, 20, steps=16)),
    "vpow": VectorOp(40, 30, steps=24),
}

# Estimates, as the 950's library cannot be read.
_VECTOR_OPS_OF_950 = {
    "other": VectorOp(1.5, 1.5),
    **dict.fromkeys(("vexp", "vln", "vsqrt", "vdiv"), VectorOp(8, 4)),  # DOCS
    **dict.fromkeys(("vsel", "vcmp", "vtranspose", "vinterleave", "vreduce"), VectorOp(2, 2)),
    **dict.fromkeys(("vxor", "varange"), VectorOp(3, 3, steps=3)),
    **dict.fromkeys(("vcumsum", "vcumprod"), VectorOp(16, 16, steps=8)),
    **dict.fromkeys(("vgather", "vgathermask", "vflip"), VectorOp(16, 8, steps=2)),
    **dict.fromkeys(("vreduce_max_with", "vreduce_min_with"), VectorOp(7, 7, steps=3)),
    "vsort": VectorOp(256, 128, steps=8),
}

# Only the 950 has functions.
_FUNCTIONS = FunctionCosts(
    per_register=WorkCosts(
        simple=0.5,  # TA
        multiply=1,  # TA
        divide=3.5,  # TA
        exponential=3.5,  # TA
        convert=1,  # DOCS
        load=0.5,  # DOCS
        store=0.5,  # DOCS
        branch=3,  # fitted
        # Estimates.
        integer_divide=16,
        routine=20,
        reduce=2,
        permute=1,
        gather=8,
        barrier=20,
    ),
    per_warp=WorkCosts(
        simple=0.5,  # TA
        multiply=0.5,  # TA
        divide=1,  # TA
        permute=2,  # TA
        # Estimates. Accesses are priced by the banks and sectors that they touch.
        exponential=2,
        integer_divide=17,  # fitted
        routine=16,
        convert=1,
        reduce=10,
        load=0,
        store=0,
        gather=0,
        branch=0.5,
        barrier=40,  # fitted
    ),
    exposed=0.1,  # fitted
    vector_call=40,  # fitted
    vector_latency=20,  # TA: a lone call takes 36 ns
    simt_call=38,  # fitted: a second call of 64 warps adds 81 ns
    simt_latency=284,  # TA: a lone call takes 196 ns with one warp, and 225 ns with 32
    warp_start=1.5,
    shared_pass=0.9,  # TA: 126 GB/s to load, and 103 GB/s to store
    sector=2.8,  # TA: stores reach 75 GB/s
    hbm_line=512,  # fitted
    fill_rate=18.6,  # TA: loads reach 31 GB/s
    round_trip=410,  # fitted; a lone load takes 450 (TA)
    loads_in_flight=4,  # estimate
    atomic=4,  # estimate
    cache_size=32 * _KIB,  # DOCS: the least that it can be
)


def _launch(part: _Part) -> LaunchCosts:
    """Measured on a 950 only, and so estimates for the 910B."""
    return LaunchCosts(
        fixed=part.nanoseconds(3650),  # fitted
        vector_block=part.nanoseconds(11),  # fitted; TA has 14
        cube_block=part.nanoseconds(112),  # TA
        next_block=part.nanoseconds(350),  # fitted
    )


def _910b(part: _Part, target: Target) -> Timing:
    start_up = 21  # COPY
    return Timing(
        megahertz=part.megahertz,
        launch=_launch(part),
        sync=_SYNC,
        scalar=_SCALAR,
        memory=MemoryCosts(
            hbm_rate=part.gigabytes_a_second(1450 * part.hbm_share),  # fitted; COPY reaches 1490
            hbm_latency=part.nanoseconds(80),  # fitted
            hbm_queueing=part.nanoseconds(560),  # fitted
            miss_rate=45,  # KPP: the table of a B1
            miss_row=_ROW,
            write_back=1.6,  # fitted
            unaligned_row=512,  # fitted; DOCS has this as the best alignment
            l2_size=part.l2_size,
            l2_rate=5200 / 1.85,  # COPY: 5.2 TB/s on a B1
            l2_write_rate=5200 / 1.85 * 86 / 110,  # INI: the ratio of its rates for one core
            l2_request=128,  # DOCS
            l2_row=200,  # fitted on the products whose factors fit L2
            atomic_factor=2,  # estimate
        ),
        dma=DmaCosts(
            to_ub=Path(124, start_up, burst=_ROW, late_burst=_ROW, latency=195),  # KPP
            # KPP; the bursts are fitted
            to_l1=Path(160, start_up, burst=3.2, late_burst=2.2, latency=170, adds_bursts=True),
            store=Path(64, start_up, burst=_ROW, late_burst=_ROW, latency=135),  # KPP
            fixpipe=Path(116, start_up, burst=_FIX_ROW, late_burst=_FIX_ROW, latency=65),  # KPP
            on_chip=Path(128, start_up, burst=0, late_burst=0, latency=30),  # DOCS; estimates
            early_bursts=64,  # the fewest rows that were measured
            packs_rows=False,  # DOCS
        ),
        cube=CubeCosts(
            l0_size=min(target.l0a_size, target.l0b_size),
            to_l0a=256,  # DOCS
            to_l0b=128,  # DOCS
            to_bias=32,  # DOCS
            depth_of_f32=4,  # DOCS
            start_up=6,  # PTO
            latency=20,  # KPP
        ),
        vector=VectorCosts(
            start_up=22,  # BANK
            latency=2,  # PTO: a lone instruction takes 24 cycles more than its repeats
            bank_conflict=2,  # BANK
            block_conflicts=0.7,  # BANK
            row_reduction=7,  # DOCS
            strided_element=1,  # estimate
            has_routines=True,
            ops=_VECTOR_OPS,
        ),
        functions=_FUNCTIONS,
        link=LinkCosts(
            rate=part.gigabytes_a_second(28),  # SHMEM
            latency=part.nanoseconds(180),  # fitted on TGET
            request=128,  # estimate
        ),
    )


def _950(part: _Part, target: Target) -> Timing:
    base = _910b(part, target)
    start_up = 39  # COPY
    return replace(
        base,
        scalar=replace(_SCALAR, load=10, store=5),  # fitted
        memory=replace(
            base.memory,
            hbm_rate=part.gigabytes_a_second(1630),  # COPY
            hbm_latency=part.nanoseconds(205),  # fitted
            hbm_queueing=part.nanoseconds(820),  # fitted
            miss_rate=61,  # KPP
            write_back=1.4,  # fitted
            unaligned_row=42,  # fitted
            l2_row=64,  # fitted
            l2_rate=5200 / 1.65,  # COPY: 5.2 TB/s on a 9589
            l2_write_rate=5200 / 1.65 * 86 / 110,  # estimate
        ),
        dma=DmaCosts(
            to_ub=Path(102, start_up, burst=_ROW, late_burst=_ROW, latency=174),  # TA
            # KPP; the bursts are fitted
            to_l1=Path(121, start_up, burst=4.3, late_burst=0.5, latency=110, adds_bursts=True),
            store=Path(129, start_up, burst=_ROW, late_burst=_ROW, latency=150),  # TA
            fixpipe=Path(93, start_up, burst=_FIX_ROW, late_burst=_FIX_ROW, latency=100),  # KPP
            on_chip=base.dma.on_chip,
            early_bursts=base.dma.early_bursts,
            packs_rows=True,  # estimate
        ),
        # An estimate: a seventh of 1,008 GB/s, which is reported for all ports together.
        link=replace(base.link, rate=part.gigabytes_a_second(144)),
        cube=replace(base.cube, to_l0b=256, depth_of_f32=1, start_up=1),  # DOCS, KPP
        # Estimates: each such instruction is a vector function of its own.
        vector=replace(
            base.vector,
            start_up=_FUNCTIONS.vector_call,
            latency=_FUNCTIONS.vector_latency,
            bank_conflict=1,
            row_reduction=2,
            has_routines=False,
            ops=_VECTOR_OPS | _VECTOR_OPS_OF_950,
        ),
    )


# A part that is not listed is estimated to be like its family's reference part (INI).
_FAMILIES = {"910B": (_910b, _Part(1850, 192 * _MIB)), "950": (_950, _Part(1650, 128 * _MIB))}


@functools.cache
def timing_of(target: Target) -> Timing:
    describe, reference = _FAMILIES[target.family]
    part = _PARTS.get(target.base, reference)
    # Memory and launches keep their speed in seconds when the cores get another clock.
    part = replace(part, megahertz=int(dict(target.timing).get("megahertz", part.megahertz)))
    timing = describe(part, target)
    for name, value in target.timing:
        timing = timing.with_figure(name, value)
    return timing
