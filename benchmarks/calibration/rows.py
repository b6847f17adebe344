"""Published measurements of real chips, each with the kernel that rebuilds it.

The figures are their authors'. They come from these READMEs and tables:

- cannmirror/asc-devkit@0da921b, examples/: under 01_simd_cpp_api/05_best_practices,
  add_high_performance, data_copy, bank_conflict_ub, matmul_basic_api_high_performance,
  matmul_high_performance,
  matmul_gelu_high_performance, gelu_high_performance and softmax_high_performance;
  under 03_simt_api/03_best_practices,
  matrix_transpose_practice and short_vector_add; under 05_simd_simt_hybrid/02_best_practices,
  simd_simt_grid_dim_config and simd_simt_high_performance.
- hw-native-sys/pto-isa@3186c38, kernels/manual: a2a3/gemm_performance, common/flash_atten and
  a5/matmul_mxfp8_performance ("PTO").
- Ascend/mskpp@065b75c, csrc/prof_data/resource910b.cpp ("lone").

Only the FITTED rows may be used to choose a constant of the model.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from . import attention, copies, in_triton, matmul, registers, simt, vector
from .matmul import Tiling

B1, B2, B3, PR = "Ascend910B1", "Ascend910B2", "Ascend910B3", "Ascend950PR_9589"
FITTED, HELD_OUT, IN_TRITON = SPLITS = "fitted", "held-out", "triton"


class Rebuilt(Protocol):
    scale: float
    """How many times over the measured launch did the same steady work."""

    def launch(self) -> None: ...


Build = Callable[[str], Rebuilt]


@dataclass(frozen=True)
class Row:
    split: str
    target: str
    name: str
    microseconds: float
    build: Build
    measures: str = "task"
    """The "task" with its launch, the "kernel" alone, or the name of a pipe for its busy time."""


def _adds() -> list[Row]:
    """A single core's steady stream is rebuilt at a fraction of its length."""
    add = partial(vector.stream, body=vector.add)
    scalar = partial(add, body=vector.scalar_add, cores=1, tile=4096, depth=1, scale=128)
    single = partial(add, cores=1, tile=4096, depth=1, scale=8)
    # The original's tiles of 21760 reach into the 8 KiB of UB that the 950 reserves.
    one_buffer = partial(add, cores=64, tile=21120, depth=1)
    return [
        Row(FITTED, B1, "add, 1 core, scalar loop", 1239689.1, scalar),
        Row(FITTED, PR, "add, 1 core, scalar loop", 1228475.435, scalar),
        Row(FITTED, B1, "add, 1 core", 6909.6, single),
        Row(HELD_OUT, B1, "add, 1 core", 761.65, single, "V"),
        Row(FITTED, B1, "add, 1 core", 6208.762, single, "MTE2"),
        Row(HELD_OUT, B1, "add, 1 core", 2613.205, single, "MTE3"),
        Row(FITTED, PR, "add, 1 core", 8924.021, single),
        Row(FITTED, PR, "add, 1 core", 943.362, single, "V"),
        Row(FITTED, B1, "add, 2 buffers", 264.02, partial(add, cores=48, tile=16384, depth=2)),
        Row(FITTED, PR, "add, 2 buffers", 247.665, partial(one_buffer, depth=2)),
        Row(HELD_OUT, PR, "add, 1 buffer", 251.684, one_buffer),
        Row(FITTED, PR, "add, 1 buffer", 11.121, one_buffer, "V"),
        Row(HELD_OUT, B1, "add, 1 buffer", 268.5, partial(add, cores=48, tile=16384, depth=1)),
        Row(FITTED, B1, "add, 1 small buffer", 306.58, partial(add, cores=48, tile=4096, depth=1)),
        Row(FITTED, PR, "add, 1 small buffer", 310.489, partial(one_buffer, tile=4096)),
    ]


def _vector_work() -> list[Row]:
    fused, unfused = partial(vector.gelu, fused=True), partial(vector.gelu, fused=False)
    rows = [
        Row(FITTED, PR, "gelu, fused", 344.436, fused),
        Row(FITTED, PR, "gelu, fused", 63.655, fused, "V"),
        Row(HELD_OUT, PR, "gelu, unfused", 351.525, unfused),
        Row(FITTED, PR, "gelu, unfused", 147.895, unfused, "V"),
    ]
    build: Build
    for name, cycles, build in (
        ("unfused", 44113, registers.unfused_softmax),
        ("fused", 3413, partial(registers.fused_softmax, unrolled=1, masks=True)),
        ("unrolled", 1785, partial(registers.fused_softmax, unrolled=2, masks=False)),
    ):
        rows.append(Row(FITTED, PR, f"softmax, {name}", cycles / 1650, build, "V"))
    # The originals' loads bypass L2, which HIVM cannot say.
    for split, name, time, body in (
        (HELD_OUT, "registers", 525.736, registers.floor_mod),
        (HELD_OUT, "SIMT, strided", 538.098, partial(simt.floor_mod_in_ub, strided=True)),
        (FITTED, "SIMT", 463.179, partial(simt.floor_mod_in_ub, strided=False)),
    ):
        build = partial(vector.stream, body=body, cores=64, tile=8192, depth=2, element="i32")
        rows.append(Row(split, PR, f"floor_mod, DMA and {name}", time, build))
    for conflict, ticks, addresses in (
        ("no", 2390, (0, 0x10100, 0x20000)),
        ("read-read", 4167, (0, 0x4000, 0x10000)),
        ("read-write", 3751, (0, 0x10100, 0x4020)),
    ):
        build = partial(vector.repeated_add, addresses=addresses)
        rows.append(Row(FITTED, B1, f"vadd, {conflict} conflict", ticks / 50, build, "kernel"))
    return rows


def _copies() -> list[Row]:
    wide = (64, 1024)
    table = [
        (FITTED, "ub", "1x64", 564.84, 884.06, {"tile": (1, 64)}),
        (FITTED, "ub", "64x1024", 215.82, 188.52, {"tile": wide}),
        (FITTED, "ub", "64x1024, unaligned", 275.3, 192.07, {"tile": wide, "width": 12287}),
        (HELD_OUT, "ub", "4 times", 828.06, 741.58, {"tile": wide, "times": 4}),
        (FITTED, "ub", "4 times, strips", 365.74, 354.95, {"tile": wide, "times": 4, "strips": 4}),
        (FITTED, "l1", "64x64", 300.7, 245.1, {"tile": (64, 64)}),
        (HELD_OUT, "l1", "64x256", 230.24, 190.52, {"tile": (64, 256)}),
        (FITTED, "l1", "64x256, unaligned", 438.76, 206.61, {"tile": (64, 256), "width": 12287}),
        (HELD_OUT, "l1", "4 times", 899.34, 732.809, {"tile": wide, "times": 4}),
        (FITTED, "l1", "4 times, strips", 414.96, 390.347, {"tile": wide, "times": 4, "strips": 4}),
    ]  # fmt: skip
    rows = []
    for split, space, name, on_b1, on_pr, options in table:
        for target, cubes, time in ((B1, 24, on_b1), (PR, 32, on_pr)):
            cores = 2 * cubes if space == "ub" else cubes
            build = partial(copies.matrix, space=space, cores=cores, **options)
            rows.append(Row(split, target, f"copy to {space.upper()}, {name}", time, build))
    for target, (m, n), time in (
        (B1, (64, 64), 582515.828),
        (B1, (128, 256), 195613.432),
        (PR, (64, 64), 960571.993),
        (PR, (256, 256), 106793.342),
    ):
        build = partial(copies.factors, tile=(m, n))
        rows.append(Row(FITTED, target, f"matmul 8192, 1 core, {m}x{n}x64", time, build, "MTE2"))
    return rows


def _lone_copies() -> list[Row]:
    rows = []
    for split, kibibytes, to_ub, to_l1 in (
        (FITTED, 1, 221664, 176977),
        (HELD_OUT, 4, 243568, 239691),
        (HELD_OUT, 16, 306992, 301787),
        (HELD_OUT, 64, 764652, 638189),
        (FITTED, 128, 1258133, 967716),
    ):
        for space, cycles in (("ub", to_ub), ("l1", to_l1)):
            name = f"lone copies to {space.upper()}, {kibibytes} KiB"
            build = partial(copies.lone, space=space, kibibytes=kibibytes)
            rows.append(Row(split, B3, name, cycles / 1800, build, "kernel"))
    return rows


def _products() -> list[Row]:
    rows = []
    for target, grid, columns, base_m, depth_a, times, pipes in (
        (B1, (4, 6), 1536, 128, 512, (4121.16, 4081.64, 4236.944), (3081.664, 2538.348, 3552.248)),
        (PR, (4, 8), 1024, 256, 256, (2572.047, 2574.492, 2606.91), (2564.813, 828.001, 1874.267)),
    ):
        once, twice = (
            partial(matmul.matmul, tiling=Tiling(8192, grid, (share, columns), base_m, depth_a))
            for share in (2048, 1024)
        )
        mixed = partial(once, result="f32", gelu=True)
        rows += [
            Row(FITTED, target, "matmul 8192", times[0], once),
            *(
                Row(FITTED if pipe == "MTE2" else HELD_OUT, target, "matmul 8192", time, once, pipe)
                for pipe, time in zip(("M", "MTE1", "MTE2"), pipes, strict=True)
            ),
            Row(HELD_OUT, target, "matmul 8192, in 2 rounds", times[1], twice),
            Row(HELD_OUT, target, "matmul 8192 and gelu, mixed", times[2], mixed),
        ]
    # Measured on an A3, which has 24 of the 910B's cube cores.
    for split, size, time in (
        (FITTED, 1536, 38.8),
        (FITTED, 3072, 206.7),
        (FITTED, 6144, 1506.0),
        (FITTED, 7680, 3168.0),
    ):
        tiling = Tiling(size, (4, 6), (size // 4, size // 6), 128, 256, columns_outside=False)
        build = partial(matmul.matmul, tiling=tiling, result="f32")
        rows.append(Row(split, B1, f"matmul {size}, PTO", time, build))
    # The originals also load a scale for every 32 elements, and store bf16.
    for size, time in ((2048, 38.3), (4096, 187.9), (6144, 602.0), (8192, 1474.9)):
        tiling = Tiling(size, (4, 8), (size // 4, size // 8), 128, 512, columns_outside=False)
        build = partial(matmul.matmul, tiling=tiling, factors="f8E5M2")
        rows.append(Row(HELD_OUT, PR, f"fp8 matmul {size}, PTO", time, build))
    return rows


def _attention() -> list[Row]:
    table = [
        *((HELD_OUT, 1024, 20.960), (HELD_OUT, 2048, 32.461), (HELD_OUT, 4096, 88.902)),
        *((HELD_OUT, 8192, 292.626), (FITTED, 16384, 909.058)),
    ]
    return [
        Row(split, B2, f"attention {n}, PTO", time, partial(attention.attention, length=n))
        for split, n, time in table
    ]


def _threads() -> list[Row]:
    few, many = partial(simt.gather, count=8 * 2048), partial(simt.gather, count=1024 * 2048)
    tiled, twice = simt.tiled_transpose, partial(simt.empty, calls=2)
    table: list[tuple[str, str, float, Build]] = [
        (FITTED, "empty, 1 block", 3.933, partial(simt.empty, blocks=1)),
        (HELD_OUT, "empty, 32 blocks", 4.413, partial(simt.empty, blocks=32)),
        (FITTED, "empty, 64 blocks", 4.602, partial(simt.empty, blocks=64)),
        (HELD_OUT, "empty, 128 blocks", 5.269, partial(simt.empty, blocks=128)),
        (FITTED, "empty, 1024 blocks", 13.687, partial(simt.empty, blocks=1024)),
        (HELD_OUT, "empty twice, 32 blocks", 4.503, partial(twice, blocks=32)),
        (HELD_OUT, "empty twice, 64 blocks", 4.869, partial(twice, blocks=64)),
        (FITTED, "empty twice, 1024 blocks", 14.982, partial(twice, blocks=1024)),
        (FITTED, "gather, 1024 blocks", 78.533, partial(many, blocks=1024, threads=2048)),
        (HELD_OUT, "gather, 64 blocks", 62.649, partial(many, blocks=64, threads=2048)),
        (HELD_OUT, "gather, 32 blocks", 113.609, partial(many, blocks=32, threads=2048)),
        (HELD_OUT, "small gather, 8 blocks", 8.755, partial(few, blocks=8, threads=2048)),
        (HELD_OUT, "small gather, 32 blocks", 7.959, partial(few, blocks=32, threads=512)),
        (FITTED, "small gather, 4 blocks", 9.989, partial(few, blocks=4, threads=2048)),
        (FITTED, "small gather, 16 blocks", 7.832, partial(few, blocks=16, threads=1024)),
        (FITTED, "small gather, 64 blocks", 8.820, partial(few, blocks=64, threads=256)),
        (HELD_OUT, "copy, 2048 threads", 6.262, partial(simt.copy, threads=2048)),
        (FITTED, "copy, 1024 threads", 8.649, partial(simt.copy, threads=1024)),
        (FITTED, "transpose in GM", 36.337, partial(simt.copy, threads=2048, transposes=True)),
        (FITTED, "transpose in UB", 23.912, partial(tiled, pitch=32, buffers=1)),
        (FITTED, "transpose, padded", 15.152, partial(tiled, pitch=34, buffers=1)),
        (HELD_OUT, "transpose, padded, 2 buffers", 12.074, partial(tiled, pitch=34, buffers=2)),
        (HELD_OUT, "add", 45.371, partial(simt.add, element="f32")),
        (HELD_OUT, "add, a half at a time", 86.478, partial(simt.add, element="f16")),
        (FITTED, "floor_mod", 812.063, simt.floor_mod),
    ]
    return [Row(split, PR, f"SIMT {name}", time, build) for split, name, time, build in table]


def _in_triton() -> list[Row]:
    """Some of the same measurements, against what tilenpu compiles from a plain Triton kernel."""
    read, product = in_triton.read, in_triton.product
    one_core = partial(product, size=8192, programs=1)
    small = partial(in_triton.add, block=4096, multibuffer=False)
    table: list[tuple[str, str, float, Build]] = [
        (B1, "add", 264.02, partial(in_triton.add, block=16384)),
        (PR, "add", 247.665, partial(in_triton.add, block=16384)),
        (B1, "add, 1 small buffer", 306.58, small),
        (PR, "add, 1 small buffer", 310.489, small),
        (B1, "copy to UB", 215.82, read),
        (PR, "copy to UB", 188.52, read),
        (B1, "copy to UB, unaligned", 275.3, partial(read, width=12287)),
        (PR, "copy to UB, unaligned", 192.07, partial(read, width=12287)),
        (PR, "gelu", 344.436, in_triton.gelu),
        (B1, "matmul 8192", 4121.16, partial(product, size=8192, tile=(128, 256, 256))),
        (PR, "matmul 8192", 2572.047, partial(product, size=8192, tile=(256, 256, 256))),
        (B1, "matmul 3072", 206.7, partial(product, size=3072, tile=(128, 256, 256))),
        (B1, "matmul 8192, 1 core, 64x64x64", 759363.98, partial(one_core, tile=(64, 64, 64))),
        (B1, "matmul 8192, 1 core, 128x256x64", 249467.08, partial(one_core, tile=(128, 256, 64))),
        (PR, "matmul 8192, 1 core, 64x64x64", 1096626.431, partial(one_core, tile=(64, 64, 64))),
        (PR, "matmul 8192, 1 core, 256x256x64", 130560.475, partial(one_core, tile=(256, 256, 64))),
        (
            PR,
            "SIMT add",
            45.371,
            partial(in_triton.add, block=2048, count=1 << 24, **in_triton.THREADS),
        ),
        (PR, "SIMT copy", 8.649, in_triton.copy),
        (PR, "SIMT transpose in GM", 36.337, partial(in_triton.copy, transposes=True)),
        (PR, "SIMT floor_mod", 812.063, in_triton.floor_mod),
        (PR, "SIMT gather", 78.533, in_triton.gather),
    ]
    return [Row(IN_TRITON, *row) for row in table]


ROWS = [
    *(*_adds(), *_vector_work(), *_copies(), *_lone_copies(), *_products(), *_threads()),
    *(*_attention(), *_in_triton()),
]
