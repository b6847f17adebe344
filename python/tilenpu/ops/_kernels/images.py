"""Pre-processing of images. A program makes some rows and columns of each plane of one result.

It loads a window of the source's rows, and gathers its columns from that. `planes` is a tuple of
tiles. Colours are those of BT.601, in its narrow range.
"""

import triton
import triton.language as tl
from triton.language.extra import libdevice

from tilenpu.ops._kernels.common import greater


@triton.jit
def _clipped(x):
    return tl.minimum(greater(x, tl.zeros_like(x)), tl.full((), 255, x.dtype), tl.PropagateNan.ALL)


@triton.jit
def _rounded(x):
    return libdevice.rint(x.to(tl.float32))


@triton.jit
def _as_in_pillow(x):
    """It keeps bytes between the two axes, and rounds ties up."""
    return _clipped(tl.floor(x.to(tl.float32) + 0.5))


@triton.jit
def _picked(tile, places):
    """As one row, since a gather has a cost for each."""
    flat = tl.gather(tile.reshape(tile.numel), places.reshape(places.numel), 0)
    return flat.reshape(places.shape)


@triton.jit
def _to_rgb(luma, chroma, V_FIRST: tl.constexpr):
    low = (chroma & 255).to(tl.float32) - 128
    high = (chroma >> 8 & 255).to(tl.float32) - 128
    u, v = high if V_FIRST else low, low if V_FIRST else high
    y = greater(luma - 16, tl.zeros_like(luma)).to(tl.float32) * 1.1639996
    red, green, blue = y + v * 1.5959997, y + v * -0.8129997 + u * -0.3909998, y + u * 2.0179996
    return _clipped(_rounded(red)), _clipped(_rounded(green)), _clipped(_rounded(blue))


@triton.jit
def _store_yuv(planes, out, chroma, pitch, rows, columns, V_FIRST: tl.constexpr):
    """Each 2 x 2 pixels get the colour of their first, as in OpenCV."""
    TY: tl.constexpr = planes[0].shape[0]
    TX: tl.constexpr = planes[0].shape[1]
    r, g, b = [plane.to(tl.float32) for plane in planes]
    y, x = tl.arange(0, TY)[:, None], tl.arange(0, TX)[None, :]
    luma = _clipped(r * 0.2569990 + g * 0.5039997 + b * 0.0979996 + 16.5)
    tl.store(out + y * pitch + x, luma.to(tl.uint8), (y < rows) & (x < columns))
    y, x = tl.arange(0, TY // 2)[:, None], tl.arange(0, TX // 2)[None, :]
    r, g, b = [_picked(plane, y * (2 * TX) + x * 2) for plane in (r, g, b)]
    u = (r * -0.1479998 + g * -0.2909994 + b * 0.4389992 + 128.5).to(tl.int16)
    v = (r * 0.4389992 + g * -0.3679991 + b * -0.0709991 + 128.5).to(tl.int16)
    pairs = chroma.to(tl.pointer_type(tl.int16)) + y * (pitch // 2) + x
    tl.store(pairs, v + (u << 8) if V_FIRST else u + (v << 8), (y < rows // 2) & (x < columns // 2))


@triton.jit
def _interleaved(planes, spread, WIDE: tl.constexpr):
    """f32 holds three bytes exactly, so one gather serves all planes."""
    words = (planes[0] + planes[1] * 256 + planes[2] * 65536).to(tl.int32)
    x = tl.arange(0, WIDE)[None, :]
    places = tl.arange(0, words.shape[0])[:, None] * words.shape[1] + tl.load(spread + x)
    own = _picked(words, places) & tl.load(spread + WIDE + x)
    return own.to(tl.float32) * tl.load(spread + 2 * WIDE + x).to(tl.float32, bitcast=True)


@triton.jit
def _load(source, row, live, WIDTH: tl.constexpr):
    at, pitch, length, _ = source
    k = tl.arange(0, WIDTH)[None, :]
    return tl.load(at + row * pitch + k, live & (k < length))


@triton.jit
def _pixels(window, places, ORDER: tl.constexpr, YUV: tl.constexpr):
    """`places` is None if each column stays where it is."""
    if YUV is None:
        planes = (window[0],) if places is None else [_picked(window[0], places + k) for k in ORDER]
    else:
        luma, chroma = window
        if places is None:
            pairs = tl.arange(0, luma.numel).reshape(luma.shape) >> 1
        else:
            luma, pairs = _picked(luma, places), places >> 1
        colours = _to_rgb(luma, _picked(chroma, pairs), YUV == "nv21")
        planes = [colours[k] for k in ORDER]
    return planes


@triton.jit
def _window(source, row, live, TK: tl.constexpr, YUV: tl.constexpr):
    window = (_load(source, row, live, TK).to(tl.float16),)
    if YUV is not None:
        at, pitch, length, height = source
        pairs = (at + height * pitch).to(tl.pointer_type(tl.int16)), pitch // 2, length // 2, 0
        window = window[0], _load(pairs, row // 2, live, TK // 2)
    return window


@triton.jit
def _between(a, b, weight):
    return a + (b - a) * weight.to(a.dtype)


@triton.jit
def _weighted(sums, planes, weight):
    result = ()
    for k in tl.static_range(len(planes)):
        result += (planes[k].to(tl.float32) * weight + sums[k],)
    return result


@triton.jit
def _across(
    window, places, weights, TAPS: tl.constexpr, STEP: tl.constexpr, ORDER: tl.constexpr,
    YUV: tl.constexpr,
):  # fmt: skip
    """Resizes the rows of a window. Two taps are precise enough in f16."""
    planes = _pixels(window, places, ORDER, YUV)
    if TAPS == 2:
        weight = tl.load(weights + weights.shape[1])
        others, blends = _pixels(window, places + STEP, ORDER, YUV), ()
        for k in tl.static_range(len(planes)):
            blends += (_between(planes[k], others[k], weight),)
        planes = blends
    elif TAPS > 2:
        weight = tl.load(weights)
        planes = [plane.to(tl.float32) * weight for plane in planes]
        for tap in range(1, TAPS):
            pixels = _pixels(window, places + tap * STEP, ORDER, YUV)
            planes = _weighted(planes, pixels, tl.load(weights + tap * weights.shape[1]))
    return planes


@triton.jit
def _down(source, row, live, weights, height, TAPS: tl.constexpr, TK: tl.constexpr):
    """Resizes the columns of a window."""
    x = _load(source, row, live, TK)
    if TAPS == 2:
        below = _load(source, row + 1, live, TK).to(tl.float16)
        x = _between(x.to(tl.float16), below, tl.load(weights + height, live, 0))
    elif TAPS > 2:
        x = x.to(tl.float32) * tl.load(weights, live, 0)
        for tap in range(1, TAPS):
            weight = tl.load(weights + tap * height, live, 0)
            x += _load(source, row + tap, live, TK).to(tl.float32) * weight
    return x


@triton.jit
def _fill(out, pitch, margins, count, patterns, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    y, x = tl.arange(0, ROWS)[:, None], tl.arange(0, COLUMNS)[None, :]
    for k in range(tl.program_id(1), count, tl.num_programs(1)):
        start, pattern = tl.load(margins + 4 * k), tl.load(margins + 4 * k + 1)
        inside = (y < tl.load(margins + 4 * k + 2)) & (x < tl.load(margins + 4 * k + 3))
        colour = tl.load(patterns + pattern * COLUMNS + x).broadcast_to(ROWS, COLUMNS)
        tl.store(out + start + y * pitch + x, colour, inside)


_SIZES = ["image_size", "out_size", "pitch", "source_height", "first_row", "height", "width"]
_SIZES += ["step", "out_pitch", "origin", "plane_size", "margin_count"]


@triton.jit(do_not_specialize=_SIZES)
def preprocess(
    images, out, image_size, out_size, pitch, source_height, first_row, height, width, step,
    out_pitch, origin, plane_size, margin_count,
    rows, row_weights, windows, places, column_weights, spread, norms, margins, patterns,
    TY: tl.constexpr, TX: tl.constexpr, TK: tl.constexpr, WIDE: tl.constexpr,
    TAPS_Y: tl.constexpr, TAPS_X: tl.constexpr, STEP: tl.constexpr, ORDER: tl.constexpr,
    FROM_YUV: tl.constexpr, TO_YUV: tl.constexpr, ACROSS_FIRST: tl.constexpr,
    OVERSHOOTS: tl.constexpr, CLIPS_BETWEEN: tl.constexpr, MARGIN: tl.constexpr,
):  # fmt: skip
    """`height` and `width` are those of a plane without its margins, and `step` that of a tile.

    A table is None if there is nothing for it to do.
    """
    image, across = tl.program_id(0).to(tl.int64), tl.cdiv(width, step)
    top, j = tl.program_id(1) // across * TY, tl.program_id(1) % across
    lane, x = tl.arange(0, TY)[:, None], tl.arange(0, TX)[None, :]
    y, live = top + lane, top + lane < height
    start, length = tl.load(windows + 2 * j), tl.load(windows + 2 * j + 1)
    source = images + image * image_size + start, pitch, length, source_height
    row = first_row + y if rows is None else tl.load(rows + y, live, 0)
    at = None if places is None else tl.load(places + (j * TY + lane) * TX + x)
    weights = None if column_weights is None else column_weights + j * TAPS_X * TX + x
    if not ACROSS_FIRST:
        down = None if row_weights is None else row_weights + y
        window = _down(source, row, live, down, height, TAPS_Y, TK)
        if CLIPS_BETWEEN:
            window = _as_in_pillow(window)
        elif places is not None and TAPS_Y == 1:
            window = window.to(tl.float16)
        planes = _across((window,), at, weights, TAPS_X, STEP, ORDER, None)
    elif TAPS_Y == 1:
        window = _window(source, row, live, TK, FROM_YUV)
        planes = _across(window, at, weights, TAPS_X, STEP, ORDER, FROM_YUV)
    else:
        planes = [tl.zeros((TY, TX), tl.float32) for _ in ORDER]
        for tap in range(TAPS_Y):
            window = _window(source, row + tap, live, TK, FROM_YUV)
            resized = _across(window, at, weights, TAPS_X, STEP, ORDER, FROM_YUV)
            if CLIPS_BETWEEN:
                resized = [_as_in_pillow(plane) for plane in resized]
            planes = _weighted(planes, resized, tl.load(row_weights + tap * height + y, live, 0))
    if TAPS_X > 1 or TAPS_Y > 1:
        planes = [_rounded(plane) for plane in planes]
        if OVERSHOOTS:
            planes = [_clipped(plane) for plane in planes]

    out += image * out_size
    corner, columns = out + origin + top * out_pitch + j * step, tl.minimum(step, width - j * step)
    if TO_YUV is not None:
        chroma = out + plane_size + top // 2 * out_pitch + j * step
        _store_yuv(planes, corner, chroma, out_pitch, height - top, columns, TO_YUV == "nv21")
    else:
        if spread is not None:
            planes, x = (_interleaved(planes, spread, WIDE),), tl.arange(0, WIDE)[None, :]
        for k in tl.static_range(len(planes)):
            plane = planes[k]
            if norms is not None:
                own = norms + 2 * k * WIDE + (x if len(planes) == 1 else 0)
                plane = plane.to(tl.float32) * tl.load(own) + tl.load(own + WIDE)
            elif plane.dtype.is_floating() and out.dtype.element_ty.is_int():
                plane = _clipped(plane)
            tl.store(corner + k * plane_size + lane * out_pitch + x, plane, live & (x < columns))
    if margins is not None:
        _fill(out, out_pitch, margins, margin_count, patterns, MARGIN[0], MARGIN[1])
