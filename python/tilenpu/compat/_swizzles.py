"""The orders in which Triton-distributed's Ascend kernels visit tiles."""

import triton
import triton.language as tl

__all__ = ["dist_swizzle2d_Nz", "gemm_swizzle2d_Nz"]


@triton.jit
def _in_bands(turn, length, breadth, band):
    """Walks a grid in bands across its breadth: the band, and the places along and across."""
    number, within = turn // (band * length), turn % (band * length)
    width = tl.minimum(band, breadth - number * band)
    return number, within // width, number * band + within % width


@triton.jit
def gemm_swizzle2d_Nz(
    iter_id, data_row_shape, data_col_shape, tile_row_shape, tile_col_shape, swizzle_offset=7
):
    """A tile's row and column. Bands of columns go down and up in turn."""
    rows, columns = tl.cdiv(data_row_shape, tile_row_shape), tl.cdiv(data_col_shape, tile_col_shape)
    band, row, column = _in_bands(iter_id, rows, columns, swizzle_offset)
    return tl.where(band % 2 == 1, rows - 1 - row, row), column


@triton.jit
def dist_swizzle2d_Nz(
    iter_id, rank_size, data_row_shape, data_col_shape, tile_row_shape, tile_col_shape,
    comm_npu_split=1,
):  # fmt: skip
    """A tile's row and column, the rank that it is for, and how much of it is inside the data."""
    rows, columns = tl.cdiv(data_row_shape, tile_row_shape), tl.cdiv(data_col_shape, tile_col_shape)
    _, tile, turn = _in_bands(iter_id, rows * columns, rank_size, comm_npu_split)
    rank = (turn * (rank_size // comm_npu_split) // rank_size + tile) % rank_size
    row, column = tile // columns, tile % columns
    height = tl.minimum(data_row_shape - row * tile_row_shape, tile_row_shape)
    width = tl.minimum(data_col_shape - column * tile_col_shape, tile_col_shape)
    return row, column, rank, height, width
