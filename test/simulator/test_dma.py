import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilenpu

BARRIER = "hivm.hir.pipe_barrier[<PIPE_ALL>]"
ARRAYS = "%x: memref<?xf32, #gm>, %y: memref<?xf32, #gm>"
TYPES = """
!flat = memref<?xf32, #gm>
!view = memref<?x?xf32, strided<[?, ?], offset: ?>, #gm>
!tile = memref<2x16xf32, #ub>
!part = memref<?x?xf32, strided<[16, 1], offset: ?>, #ub>
!whole = memref<2x16xf32, strided<[16, 1]>, #gm>
"""


@pytest.fixture
def load_into_sevens(kernel):
    """Loads a strided view of x into a tile of sevens, with -1 as padding, and returns the tile."""
    program = kernel(
        f"{ARRAYS}, %at: index, %rows: index, %n: index, %s0: index, %s1: index, %left: index",
        f"""
        %seven = arith.constant 7.0 : f32
        %pad = arith.constant -1.0 : f32
        %tile = hivm.hir.pointer_cast(%a0) : !tile
        hivm.hir.vbrc ins(%seven : f32) outs(%tile : !tile)
        {BARRIER}
        %from = memref.reinterpret_cast %x to offset: [%at], sizes: [%rows, %n], strides: [%s0, %s1]
            : !flat to !view
        %to = memref.subview %tile[0, %left] [%rows, %n] [1, 1] : !tile to !part
        hivm.hir.load ins(%from : !view) outs(%to : !part)
            pad_mode = <PadValue> pad_value = %pad : f32 left_padding_num = %left : index
        {BARRIER}
        %out = memref.reinterpret_cast %y to offset: [0], sizes: [2, 16], strides: [16, 1]
            : !flat to !whole
        hivm.hir.store ins(%tile : !tile) outs(%out : !whole)
        """,
        types=TYPES,
    )

    def run(offset, sizes, strides, left=0, check=True):
        y = np.zeros((2, 16), np.float32)
        with tilenpu.device(check=check):
            program.launch(1, np.arange(100, dtype=np.float32), y, offset, *sizes, *strides, left)
        return y.tolist()

    return run


def test_a_load_pads_each_row_to_a_block(load_into_sevens):
    assert load_into_sevens(10, (2, 3), (20, 1)) == [
        [10, 11, 12, *[-1] * 5, *[7] * 8],
        [30, 31, 32, *[-1] * 5, *[7] * 8],
    ]


def test_left_padding(load_into_sevens):
    assert load_into_sevens(10, (1, 2), (1, 1), left=9) == [
        [*[-1] * 9, 10, 11, *[-1] * 5],
        [7] * 16,
    ]


def test_negative_and_zero_strides(load_into_sevens):
    view = 99, (2, 16), (0, -3)
    assert load_into_sevens(*view, check=False) == [list(range(99, 51, -3))] * 2
    with pytest.raises(tilenpu.DeviceError, match="its last stride in GM is -3"):
        load_into_sevens(*view)


def test_an_empty_load_does_nothing_wherever_it_points(load_into_sevens):
    assert load_into_sevens(-(2**62), (2, 0), (1, 1), left=3) == [[7] * 16] * 2


@pytest.mark.parametrize(
    ("view", "message"),
    [
        ((90, (1, 16), (1, 1)), "at offsets 90 to 105, but its storage has offsets 0 to 99"),
        ((4, (1, 6), (1, -1)), "at offsets -1 to 4,"),
        ((0, (1, -2), (1, 1)), "has the negative size -2"),
        ((0, (2, 2), (2**62, 1)), "reaches far outside GM"),
    ],
)
def test_a_view_outside_its_argument(load_into_sevens, view, message):
    with pytest.raises(tilenpu.DeviceError, match=message) as error:
        load_into_sevens(*view, check=False)
    assert error.value.kind == "out-of-bounds"


@pytest.mark.parametrize(
    ("kind", "stride", "expected"),
    [
        ("add", 1, 5 + 3000 * np.arange(8)),
        ("max", 1, [5] * 6 + [6, 7]),
        ("add", 0, [84005] + [5] * 7),
    ],
)
def test_atomic_stores_lose_no_update(kernel, kind, stride, expected):
    program = kernel(
        "%y: memref<?xi32, #gm>, %stride: index",
        f"""
        %tile = hivm.hir.pointer_cast(%a0) : memref<8xi32, #ub>
        hivm.hir.varange strides[%c1] outs(%tile : memref<8xi32, #ub>)
        {BARRIER}
        %to = memref.reinterpret_cast %y to offset: [0], sizes: [8], strides: [%stride]
            : memref<?xi32, #gm> to !to
        hivm.hir.store ins(%tile : memref<8xi32, #ub>) outs(%to : !to) atomic = <{kind}>
        """,
        types="!to = memref<8xi32, strided<[?]>, #gm>",
    )
    y = np.full(8, 5, np.int32)
    program.launch(3000, y, stride)
    assert_array_equal(y, expected)


def test_buffers_start_as_nan_in_every_block(kernel):
    program = kernel(
        "%y: memref<?xf32, #gm>",
        """
        %tile = hivm.hir.pointer_cast(%a4096) : memref<8xf32, #ub>
        %block = hivm.hir.get_block_idx -> i64
        %i = arith.index_cast %block : i64 to index
        %left = memref.load %tile[%c0] : memref<8xf32, #ub>
        memref.store %left, %y[%i] : memref<?xf32, #gm>
        %zero = arith.constant 0.0 : f32
        memref.store %zero, %tile[%c0] : memref<8xf32, #ub>
        """,
    )
    y = np.zeros(100, np.float32)
    program.launch(100, y)
    assert np.isnan(y).all()


@pytest.mark.parametrize(
    ("space", "address", "message"),
    [
        ("ub", 196600, r"writes bytes \[196600, 196632\) of UB, which has 196608 bytes"),
        ("ub", -32, r"writes bytes \[-32, 0\) of UB"),
        ("l1", 0, "of L1, which a vector core lacks"),
    ],
)
def test_outside_an_on_chip_buffer(kernel, space, address, message):
    program = kernel(
        "%at: i64, %value: f32",
        """%tile = hivm.hir.pointer_cast(%at) : !tile
        hivm.hir.vbrc ins(%value : f32) outs(%tile : !tile)""",
        types=f"!tile = memref<8xf32, #{space}>",
    )
    with pytest.raises(tilenpu.DeviceError, match=message):
        program.launch(1, address, 1.0)


def test_short_rows_arrive_in_order_and_in_time_with_no_checker(kernel):
    """The host copies them late. Each row's first element says where the next one starts."""
    program = kernel(
        "%x: memref<?xi32, #gm>, %y: memref<?xi32, #gm>, %n: index, %chained: i1",
        f"""
        %tile = hivm.hir.pointer_cast(%a0) : memref<32xi32, #ub>
        scf.for %i = %c0 to %n step %c1 iter_args(%at = %c0) -> index {{
          %from = memref.reinterpret_cast %x to offset: [%at], sizes: [8], strides: [1]
              : memref<?xi32, #gm> to memref<8xi32, strided<[1], offset: ?>, #gm>
          %turn = arith.remui %i, %c4 : index
          %place = arith.muli %turn, %c8 : index
          %to = memref.subview %tile[%place] [8] [1] : memref<32xi32, #ub> to !row
          hivm.hir.load ins(%from : memref<8xi32, strided<[1], offset: ?>, #gm>) outs(%to : !row)
          %next = scf.if %chained -> index {{
            %first = memref.load %tile[%place] : memref<32xi32, #ub>
            %index = arith.index_cast %first : i32 to index
            scf.yield %index : index
          }} else {{
            %following = arith.addi %at, %c3 : index
            scf.yield %following : index
          }}
          scf.yield %next : index
        }}
        {BARRIER}
        %out = memref.reinterpret_cast %y to offset: [0], sizes: [32], strides: [1]
            : memref<?xi32, #gm> to memref<32xi32, strided<[1]>, #gm>
        hivm.hir.store ins(%tile : memref<32xi32, #ub>)
            outs(%out : memref<32xi32, strided<[1]>, #gm>)
        """,
        types="!row = memref<8xi32, strided<[1], offset: ?>, #ub>\n",
    )
    x, y = np.arange(100, dtype=np.int32) + 3, np.zeros(32, np.int32)
    with tilenpu.device(check=False):
        for rows, chained in (4, False), (20, False), (20, True):
            program.launch(1, x, y, rows, chained)
            assert_array_equal(y, np.ravel([x[3 * i :][:8] for i in range(rows - 4, rows)]))
        with pytest.raises(tilenpu.DeviceError, match="offsets 93 to 100"):
            program.launch(1, x, y, 40, False)
