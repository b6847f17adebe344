"""Loads, stores and the scalar code around them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

HALVES = np.arange(1, 513, dtype=np.int16)
WORDS = np.arange(1, 257, dtype=np.int32)
V16, M16, V32, M32 = "vector<128xi16>", "vector<128xi1>", "vector<64xi32>", "vector<64xi1>"
ALL = f"%all = ave.hir.pge <ALL> : {M32}"
UNALIGNED = "{ave.unaligned_ub_access = #ave.unaligned_ub_access}"


def store(value, at="%c0", mask="%all"):
    return f"ave.hir.masked_store <NORM_B32> %o[{at}], {mask}, {value} : !o, {M32}, {V32}"


def test_load_distributions(run):
    x = HALVES[16:]
    blocks = x[:256].reshape(-1, 16)
    wanted = {
        "NORM": [x[:128]],
        "BRC_B16": [np.full(128, x[0])],
        "US_B16": [x[:64].repeat(2)],
        "DS_B16": [x[:256:2]],
        "UNPK_B16": [x[:64].astype(np.int32).view(np.int16)],
        "BLK": [np.tile(x[:16], 8)],
        "E2B_B16": [x[:8].repeat(16)],
        "DINTLV_B16": [x[:256:2], x[1:256:2]],
        "BDINTLV": [blocks[::2].ravel(), blocks[1::2].ravel()],
    }
    lines, rows = [f"%all = ave.hir.pge <ALL> : {M16}"], []
    for pattern, results in wanted.items():
        names = [f"%r{len(rows) + i}" for i in range(len(results))]
        types = ", ".join([V16] * len(results))
        lines.append(f"{', '.join(names)} = ave.hir.vload <{pattern}> %a[%c16] : !a into {types}")
        for name, row in zip(names, results, strict=True):
            place = f"%o[%c{len(rows)}, %c0]"
            lines.append(
                f"ave.hir.masked_store <NORM_B16> {place}, %all, {name} : !o, {M16}, {V16}"
            )
            rows.append(row)
    got = run("\n".join(lines), a=HALVES, o=np.zeros((len(rows), 128), np.int16))["o"]
    assert_array_equal(got, rows)


@pytest.mark.parametrize("pattern", ["M3", "VL32"])
@pytest.mark.parametrize("is_known", [True, False])
def test_stores_write_only_active_lanes(run, pattern, is_known):
    hidden = "" if is_known else f"%m = ave.hir.preg.and <b16> %p, %p, %p : {M16}"
    body = f"""%{"m" if is_known else "p"} = ave.hir.pge <{pattern}> : {M16} {hidden}
        %x = ave.hir.vload <NORM> %a[%c0] : !a into {V16}
        ave.hir.masked_store <NORM_B16> %n[%c0], %m, %x : !n, {M16}, {V16}
        ave.hir.unaligned.masked.store %u[%c3], %m, %x : !u, {M16}, {V16}
        ave.hir.masked_store <ONEPT_B16> %u[%c1], %m, %x : !u, {M16}, {V16}
        ave.hir.store_with_stride %s[%c0, %c0], %c48, %m, %x : !s, {M16}, {V16}"""
    zeros = np.zeros(144, np.int16)
    got = run(body, a=HALVES, n=zeros, u=zeros, s=np.zeros((8, 48), np.int16))
    lane = np.arange(128)
    stored = np.where(lane % 3 == 0 if pattern == "M3" else lane < 32, HALVES[:128], 0)
    assert_array_equal(got["n"], np.pad(stored, (0, 16)))
    assert_array_equal(got["u"], [0, 1, 0, *stored, *[0] * 13])
    assert_array_equal(got["s"], np.pad(stored.reshape(8, 16), ((0, 0), (0, 32))))


def test_masks_are_a_bit_a_lane_in_memory(run, random):
    bits = random(256, bool)
    body = f"""%m = ave.hir.pge <VL32> : {M32}
        %x = ave.hir.vload <NORM> %a[%c5] {UNALIGNED} : !a into {M32}
        ave.hir.masked_store <NORM_B8> %b[%c3], %m, %x {UNALIGNED} : !b, {M32}, {M32}"""
    got = run(body, a=bits, b=np.ones(256, bool))["b"]
    assert_array_equal(got, [*[True] * 3, *bits[5:37], *[True] * 221])


def test_gather_and_scatter(run):
    order = np.random.default_rng(0).permutation(200)[:64].astype(np.int32)
    body = f"""%m = ave.hir.pge <VL32> : {M32}
        %at = ave.hir.vload <NORM> %i[%c0] : !i into {V32}
        %x = ave.hir.vgather %a[%c1] [%at], %m : !a, {V32}, {M32} into vector<64xi16>
        %wide = arith.index_cast %at : {V32} to vector<64xindex>
        ave.hir.vscatter %o[%c2] [%wide], %m, %x : !o, vector<64xindex>, {M32}, vector<64xi16>"""
    wanted = np.zeros(256, np.int16)
    wanted[2 + order[:32]] = HALVES[1 + order[:32]]
    assert_array_equal(run(body, a=HALVES, i=order, o=np.zeros(256, np.int16))["o"], wanted)


def test_a_gather_of_every_lane_without_the_checker(run):
    table = 3 * np.arange(128, dtype=np.int32)
    order = np.random.default_rng(0).permutation(127)[:64].astype(np.int32)
    body = f"""{ALL} %at = ave.hir.vload <NORM> %i[%c0] : !i into {V32}
        %x = ave.hir.vgather %a[%c1] [%at], %all : !a, {V32}, {M32} into {V32}
        ave.hir.masked_store <NORM_B32> %o[%c0], %all, %x : !o, {M32}, {V32}"""
    assert_array_equal(run(body, check=False, a=table, i=order, o=0 * order)["o"], table[1 + order])


def test_a_loop_with_a_tail_over_a_dynamic_view(run):
    view = "memref<?xi32, strided<[1], offset: ?>, #ub>"
    body = f"""{ALL} %zero = arith.constant dense<0> : {V32}
        scf.for %row = %c0 to %c2 step %c1 {{
          %size = affine.apply affine_map<(i) -> (100 + 9 * i)>(%row)
          %start = arith.muli %row, %c128 : index
          %part = memref.subview %a[%start] [%size] [1] : !a to {view}
          %n = memref.dim %part, %c0 : {view}
          %sums, %left = scf.for %i = %c0 to %n step %c64 iter_args(%s = %zero, %count = %n)
              -> ({V32}, index) {{
            %m, %rest = ave.hir.plt %count : {M32}, index
            %x = ave.hir.vload <NORM> %part[%i] : {view} into {V32}
            %kept = ave.hir.vsel %m, %x, %zero : {M32}, {V32}
            %t = ave.hir.vadd %s, %kept, %all : {V32}, {M32}
            scf.yield %t, %rest : {V32}, index
          }}
          %sum = ave.hir.reduction <add>, %sums, %all : {V32}, {M32} -> {V32}
          ave.hir.masked_store <ONEPT_B32> %o[%row], %all, %sum : !o, {M32}, {V32}
        }}"""
    got = run(body, a=WORDS, o=np.zeros(2, np.int32))["o"]
    assert_array_equal(got, [WORDS[:100].sum(), WORDS[128:237].sum()])


def test_carried_registers_can_swap_and_branches_choose(run):
    body = f"""{ALL}
        %x = ave.hir.vload <NORM> %a[%c0] : !a into {V32}
        %y = ave.hir.vload <NORM> %a[%c64] : !a into {V32}
        %p, %q = scf.for %i = %c0 to %c3 step %c1 iter_args(%u = %x, %v = %y) -> ({V32}, {V32}) {{
          %odd = arith.trunci %c : i32 to i1
          %w = scf.if %odd -> {V32} {{
            %doubled = ave.hir.vadd %u, %u, %all : {V32}, {M32}
            scf.yield %doubled : {V32}
          }} else {{
            scf.yield %u : {V32}
          }}
          %at = arith.muli %i, %c64 : index
          {store("%w", "%at")}
          scf.yield %v, %u : {V32}, {V32}
        }}
        {store("%p", "%c192")}""".replace(
        "%odd =", "%c = arith.index_cast %i : index to i32 %odd ="
    )
    x, y = WORDS[:64], WORDS[64:128]
    got = run(body, a=WORDS, o=np.zeros(256, np.int32))["o"]
    assert_array_equal(got, np.concatenate([x, 2 * y, x, y]))


def test_scalar_integers_wrap_at_their_width(run):
    wanted = {
        "addi %x, %x": -2,
        "muli %x, %three": 2**31 - 3,
        "divsi %minus, %three": -2,
        "divui %minus, %three": (2**32 - 7) // 3,
        "remsi %minus, %three": -1,
        "shrui %minus, %three": (2**32 - 7) >> 3,
        "shli %x, %three": -8,
        "minui %minus, %three": 3,
        "select %below, %x, %three": 3,
    }
    lines = [
        f"{ALL} %three = arith.constant 3 : i32  %minus = arith.constant -7 : i32",
        f"%v = ave.hir.vload <BRC_B32> %a[%c0] : !a into {V32}",
        f"%x = builtin.unrealized_conversion_cast %v : {V32} to i32",
        "%below = arith.cmpi ult, %minus, %x : i32",
    ]
    for i, op in enumerate(wanted):
        lines.append(f"%s{i} = arith.{op} : i32")
        lines.append(f"%v{i} = ave.hir.scalar_broadcast %s{i} : i32 -> {V32}")
        lines.append(f"ave.hir.masked_store <ONEPT_B32> %o[%c{i}], %all, %v{i} : !o, {M32}, {V32}")
    got = run("\n".join(lines), a=np.int32([2**31 - 1]), o=np.zeros(len(wanted), np.int32))["o"]
    assert_array_equal(got, list(wanted.values()))


def test_a_view_whose_first_use_is_skipped(run):
    rows = "memref<2x64xi32, strided<[?, 1]>, #ub>"
    row = "memref<64xi32, strided<[1], offset: ?>, #ub>"
    body = f"""{ALL} %v = ave.hir.vload <BRC_B32> %a[%c0] : !a into {V32}
        %first = builtin.unrealized_conversion_cast %v : {V32} to i32
        %one = arith.index_cast %first : i32 to index  %pitch = arith.muli %one, %c128 : index
        %rows = memref.reinterpret_cast %a to offset: [0], sizes: [2, 64], strides: [%pitch, 1]
            : !a to {rows}
        %row = memref.subview %rows[%one, 0] [1, 64] [1, 1] : {rows} to {row}
        scf.for %i = %c1 to %one step %c1 {{
          %never = ave.hir.vload <NORM> %row[%c0] : {row} into {V32}
        }}
        %x = ave.hir.vload <NORM> %row[%c0] : {row} into {V32} {store("%x")}"""
    assert_array_equal(run(body, a=WORDS, o=np.zeros(64, np.int32))["o"], WORDS[128:192])
