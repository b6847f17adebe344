"""The tiles and the tables with which the kernel serves a request."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import torch
from triton import cdiv, next_power_of_2

from tilenpu.ops._checks import require
from tilenpu.ops._images.request import OP, YUV, Request
from tilenpu.ops._images.taps import Array, Taps, resampling

_WIDTHS = [1 << k for k in range(5, 14)]
"""Of tiles, and of windows."""
_WINDOW_BYTES = 32768
_TILE = 4096
_GATHER_COST, _STORE_COST, _ROW_COST = 16, 8, 2048
"""Of an element or a row's copy, in simple operations on one element."""
_MARGIN = (8, 1024)
_MARGIN_COLUMNS = 1020
"""Whole pixels, of any number of channels."""
_RGB_TO_YUV = np.array([[257, 504, 98], [-148, -291, 439], [439, -368, -71]]) / 1000


class Plan(NamedTuple):
    programs: int
    """For each image."""
    arguments: dict[str, Any]


@lru_cache(16)
def plan(request: Request, height: int, width: int, least_programs: int) -> Plan:
    """For a source of this height and width."""
    work = _Work(request)
    down, across, tiles = work.down, work.across, work.tiles(least_programs)
    windows, places, weights = work.column_tables(tiles)
    top, _, left, _ = (max(side, 0) for side in request.pad)
    pitch = request.padded[1] * work.out_step
    chroma_origin = top // 2 * pitch + left if work.to_yuv else 0
    wide = max(next_power_of_2(tiles.pixels * work.out_step), tiles.columns)
    margins = np.array(list(_margins(request, len(down), len(across), work.out_step)))
    spreads = work.is_interleaved and work.from_yuv
    arguments = {
        "pitch": width * work.source_step,
        "source_height": height,
        "first_row": int(down.first[0]),
        "height": len(down),
        "width": len(across) * work.out_step,
        "step": tiles.pixels * work.out_step,
        "out_pitch": pitch,
        "origin": top * pitch + left * work.out_step,
        "plane_size": request.padded[0] * pitch + chroma_origin,
        "margin_count": len(margins),
        "rows": None if down.is_copy else _table(down.first),
        "row_weights": _table(down.weights) if down.count > 1 else None,
        "windows": _table(windows),
        "places": _table(places) if work.moves_columns else None,
        "column_weights": _table(weights) if across.count > 1 else None,
        "spread": _spread(wide, tiles.columns) if spreads else None,
        "norms": _norms(request, wide, work.is_interleaved) if request.mean else None,
        "margins": _table(margins) if len(margins) else None,
        "patterns": _patterns(request) if len(margins) else None,
        "TY": tiles.rows,
        "TX": tiles.columns,
        "TK": tiles.window,
        "WIDE": wide,
        "TAPS_Y": down.count,
        "TAPS_X": across.count,
        "STEP": work.source_step,
        "ORDER": work.planes,
        "FROM_YUV": request.source if work.from_yuv else None,
        "TO_YUV": request.target if work.to_yuv else None,
        "ACROSS_FIRST": work.across_first,
        "OVERSHOOTS": work.overshoots,
        "CLIPS_BETWEEN": work.clips_between,
        "MARGIN": _MARGIN,
    }
    return Plan(cdiv(len(down), tiles.rows) * len(windows), arguments)


class _Tiles(NamedTuple):
    pixels: int
    """Of each row of a result, that a program makes."""
    columns: int
    window: int
    rows: int = 1


class _Work:
    def __init__(self, request: Request) -> None:
        self.down, self.across = (_taps(request, axis) for axis in (0, 1))
        self.from_yuv, self.to_yuv = request.source in YUV, request.target in YUV
        self.is_interleaved = not (self.to_yuv or request.channels_first)
        self.source_step = 1 if self.from_yuv else request.channels
        self.out_step = request.channels if self.is_interleaved else 1
        swaps = (request.source == "bgr") != (request.target == "bgr")
        order = tuple(range(request.channels))[:: -1 if swaps else 1]
        # The source's channel for each plane, or for each column of a pixel in a single plane.
        is_one_plane = self.is_interleaved and not self.from_yuv
        self.planes = (0,) if is_one_plane else order
        self._channels = order if is_one_plane else (0,)
        splits_pairs = self.from_yuv and self.across.first[0] % 2
        keeps_pixels = self._channels == tuple(range(self.source_step))
        self.moves_columns = splits_pairs or not (self.across.is_copy and keeps_pixels)
        # Pillow cuts off what overshoots after each axis, so the order of its axes matters.
        self.overshoots = request.interpolation == "bicubic"
        self.clips_between = self.overshoots and request.antialias and self.down.count > 1
        lost_rows, lost_columns = (request.crop[2 + k] - request.size[k] for k in (0, 1))
        is_tall = lost_rows > max(2 * lost_columns, 0)
        self.across_first = self.from_yuv or (self.clips_between and not is_tall)

    def tiles(self, least_programs: int) -> _Tiles:
        """Those that waste least, given that their sides are powers of two."""
        is_copy = not self.moves_columns and self.down.count == 1
        least_rows = 2 if self.to_yuv else 1
        most = _TILE // 2 if self.across_first else _TILE * 4 if is_copy else _TILE
        sides = product([n for n in _WIDTHS if n * least_rows <= min(most, _TILE)], _WIDTHS)
        choices = [_Tiles(self._pixels_within(*each), *each) for each in sides]
        choices = [each for each in choices if each.pixels > 0]
        require(choices, OP, "a pixel would come from too many columns, so shrink in two steps")
        tiles = min(choices, key=self._cost)
        window_bytes = tiles.window * (4 if self.down.count > 2 else 2)
        rows = min(_WINDOW_BYTES // window_bytes, most // tiles.columns)
        height, across = len(self.down), cdiv(len(self.across), tiles.pixels)
        while rows > 1 and (rows >= 2 * height or cdiv(height, rows) * across < least_programs):
            rows //= 2
        return tiles._replace(rows=max(rows, least_rows))

    def _pixels_within(self, columns: int, window: int) -> int:
        """An even number, so that no tile splits what shares a U and a V."""
        if self.moves_columns:
            stride = max(int(np.ptp(self.across.first)) / max(len(self.across) - 1, 1), 1e-3)
            # A start is within two pixels of the line, and a window may grow by two to be even.
            most = int((window // self.source_step - self.across.count - 4) / stride)
        else:
            most = window // self.source_step if window == columns else 0
        return min(columns // len(self._channels), most) // 2 * 2

    def _cost(self, tiles: _Tiles) -> int:
        gathers = self.across.count * (2 if self.from_yuv else len(self.planes))
        gathers *= self.down.count if self.across_first else 1
        gathers *= bool(self.moves_columns or self.from_yuv)
        loading = self.down.count * (2 * tiles.window + _ROW_COST)
        each = tiles.columns * (gathers * _GATHER_COST + _STORE_COST) + loading
        return int(cdiv(len(self.across), tiles.pixels) * each)

    def column_tables(self, tiles: _Tiles) -> tuple[Array, Array, Array]:
        """By tile: its window's start and length, where each element is in that, and weights."""
        across, step = self.across, self.source_step
        pixel, channel = np.divmod(np.arange(tiles.columns), len(self._channels))
        starts = np.arange(0, len(across), tiles.pixels)[:, None]
        # Spare columns repeat the last pixel.
        pixel = np.minimum(starts + np.minimum(pixel, tiles.pixels - 1), len(across) - 1)
        first = across.first[pixel] * step
        begin, end = first.min(1), first.max(1) + across.count * step
        if self.from_yuv:
            begin, end = begin - begin % 2, end + end % 2
        assert (end - begin <= tiles.window).all()
        places = first - begin[:, None] + np.array(self._channels)[channel]
        places = places[:, None] + np.arange(tiles.rows)[:, None] * tiles.window
        return np.stack([begin, end - begin], 1), places, across.weights[:, pixel].swapaxes(0, 1)


def _table(values: Array) -> torch.Tensor:
    kind = np.float32 if values.dtype.kind == "f" else np.int32
    return torch.from_numpy(np.array(values, kind, order="C"))


def _taps(request: Request, axis: int) -> Taps:
    start, length = request.crop[axis::2]
    taps = resampling(start, length, request.size[axis], request.interpolation, request.antialias)
    if request.flip in ("both", ("vertical", "horizontal")[axis]):
        taps = taps[::-1]
    before, after = (max(-side, 0) for side in request.pad[2 * axis : 2 * axis + 2])
    return taps[before : len(taps) - after]


def _spread(wide: int, pixels: int) -> torch.Tensor:
    """For each column: its pixel, its byte of that pixel's word, and the inverse of its place."""
    pixel, channel = np.divmod(np.arange(wide), 3)
    inverses = (256.0**-channel).astype(np.float32).view(np.int32)
    return _table(np.stack([np.minimum(pixel, pixels - 1), 255 << 8 * channel, inverses]))


def _norms(request: Request, wide: int, is_interleaved: bool) -> torch.Tensor:
    """The factors and the addends, by plane and column."""
    mean, std = np.array(request.mean), np.array(request.std)
    channel = (
        np.arange(wide)[None] % len(mean) if is_interleaved else np.indices((len(mean), wide))[0]
    )
    return _table(np.stack([1 / std[channel], -mean[channel] / std[channel]], 1))


def _margins(request: Request, height: int, width: int, step: int) -> Iterator[list[int]]:
    """The start, the plane, the rows and the columns of each piece of the padding."""
    top, bottom, left, right = (max(side, 0) for side in request.pad)
    out_height, out_width = request.padded
    sides = [(0, top, 0, out_width), (top + height, bottom, 0, out_width)]
    sides += [(top, height, 0, left), (top, height, left + width, right)]
    planes = 2 if request.target in YUV else request.channels // step
    for plane, (y, rows, x, columns) in product(range(planes), sides):
        if plane and request.target in YUV:
            y, rows = y // 2, rows // 2
        for i, k in product(range(0, rows, _MARGIN[0]), range(0, columns * step, _MARGIN_COLUMNS)):
            start = ((plane * out_height + y + i) * out_width + x) * step + k
            yield [start, plane, rows - i, min(columns * step - k, _MARGIN_COLUMNS)]


def _patterns(request: Request) -> torch.Tensor:
    """A row of padding for each plane."""
    colour = np.array(request.fill, float)
    if request.mean:
        colour = (colour - request.mean) / request.std
    if request.target in YUV:
        y, u, v = np.floor(_RGB_TO_YUV @ colour + [16.5, 128.5, 128.5])
        planes = [[y], [u, v] if request.target == "nv12" else [v, u]]
    else:
        planes = [[each] for each in colour] if request.channels_first else [list(colour)]
    rows = np.stack([np.resize(plane, _MARGIN[1]) for plane in planes])
    return torch.from_numpy(rows).to(request.dtype)
