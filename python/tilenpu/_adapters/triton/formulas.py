"""The functions of libdevice that the `math` dialect lacks, written in Triton."""

import math

import triton.language as tl
from triton import jit

from tilenpu._adapters.triton import libdevice

_INFINITY = tl.constexpr(math.inf)
_PI = tl.constexpr(math.pi)
_SQRT_2 = tl.constexpr(math.sqrt(2))
_SQRT_PI = tl.constexpr(math.sqrt(math.pi))


@jit
def _signed_bits(x: tl.tensor) -> tl.tensor:
    return x.to(tl.core.get_int_dtype(x.dtype.primitive_bitwidth, True), bitcast=True)


@jit
def _unsigned_bits(x: tl.tensor) -> tl.tensor:
    return x.to(tl.core.get_int_dtype(x.dtype.primitive_bitwidth, False), bitcast=True)


# Classification and the parts of a float


@jit
def isnan(x: tl.tensor) -> tl.tensor:
    return x != x


@jit
def isinf(x: tl.tensor) -> tl.tensor:
    return tl.abs(x) == _INFINITY


@jit
def isfinite(x: tl.tensor) -> tl.tensor:
    return tl.abs(x) < _INFINITY


@jit
def signbit(x: tl.tensor) -> tl.tensor:
    return (_signed_bits(x) < 0).to(tl.int32)


@jit
def nextafter(x: tl.tensor, y: tl.tensor) -> tl.tensor:
    bits = _signed_bits(x)
    step = tl.where((x < y) == (x > 0), 1, -1).to(bits.dtype)
    smallest = libdevice.copysign(tl.full([], 1, bits.dtype).to(x.dtype, bitcast=True), y)
    moved = tl.where(x == 0, smallest, (bits + step).to(x.dtype, bitcast=True))
    return tl.where(isnan(x) | isnan(y), x + y, tl.where(x == y, y, moved))


@jit
def _power_of_two(exponent: tl.tensor, dtype: tl.constexpr) -> tl.tensor:
    bits = exponent.to(tl.core.get_int_dtype(dtype.primitive_bitwidth, True)) + dtype.exponent_bias
    return (bits << dtype.fp_mantissa_width).to(dtype, bitcast=True)


@jit
def ldexp(x: tl.tensor, exponent: tl.tensor) -> tl.tensor:
    # Three factors span the range from the smallest subnormal to infinity.
    limit: tl.constexpr = 3 * (x.dtype.exponent_bias - 2)
    exponent = tl.minimum(tl.maximum(exponent, -limit), limit)
    third = _power_of_two(exponent // 3, x.dtype)
    return x * _power_of_two(exponent - exponent // 3 * 2, x.dtype) * third * third


@jit
def logb(x: tl.tensor) -> tl.tensor:
    width: tl.constexpr = x.dtype.fp_mantissa_width
    is_subnormal = _signed_bits(tl.abs(x)) >> width == 0
    normal = tl.abs(tl.where(is_subnormal, x * 2.0**width, x))
    exponent = (_signed_bits(normal) >> width) - tl.where(is_subnormal, width, 0)
    result = (exponent - x.dtype.exponent_bias).to(x.dtype)
    return tl.where(x == 0, -_INFINITY, tl.where(isfinite(x), result, tl.abs(x)))


@jit
def ilogb(x: tl.tensor) -> tl.tensor:
    special = tl.where(isinf(x), 2**31 - 1, -(2**31))
    return tl.where(isfinite(x) & (x != 0), logb(x).to(tl.int32), special)


@jit
def double2hiint(x: tl.tensor) -> tl.tensor:
    return (_signed_bits(x) >> 32).to(tl.int32)


@jit
def double2loint(x: tl.tensor) -> tl.tensor:
    return _signed_bits(x).to(tl.int32)


@jit
def hiloint2double(high: tl.tensor, low: tl.tensor) -> tl.tensor:
    return (high.to(tl.uint64) << 32 | _unsigned_bits(low)).to(tl.float64, bitcast=True)


# Arithmetic


@jit
def abs(x: tl.tensor) -> tl.tensor:
    return tl.abs(x)


@jit
def add_rn(x: tl.tensor, y: tl.tensor) -> tl.tensor:
    return x + y


@jit
def sub_rn(x: tl.tensor, y: tl.tensor) -> tl.tensor:
    return x - y


@jit
def mul_rn(x: tl.tensor, y: tl.tensor) -> tl.tensor:
    return x * y


@jit
def rcp_rn(x: tl.tensor) -> tl.tensor:
    return 1 / x


@jit
def saturatef(x: tl.tensor) -> tl.tensor:
    return tl.minimum(tl.maximum(x, 0.0), 1.0)


@jit
def fdim(x: tl.tensor, y: tl.tensor) -> tl.tensor:
    return tl.where(x <= y, 0.0, x - y)


@jit
def remainder(x: tl.tensor, y: tl.tensor) -> tl.tensor:
    y = tl.abs(y)
    rest = libdevice.fmod(tl.abs(x), 2 * y)
    rest = tl.where(2 * rest > y, tl.where(2 * (rest - y) >= y, rest - y - y, rest - y), rest)
    return tl.where(signbit(x) != 0, -rest, rest)


@jit
def llrint(x: tl.tensor) -> tl.tensor:
    return libdevice.rint(x).to(tl.int64)


@jit
def llround(x: tl.tensor) -> tl.tensor:
    return libdevice.round(x).to(tl.int64)


@jit
def hypot(x: tl.tensor, y: tl.tensor) -> tl.tensor:
    large = tl.maximum(tl.abs(x), tl.abs(y), tl.PropagateNan.ALL)
    ratio = tl.where(large == 0, 0.0, tl.minimum(tl.abs(x), tl.abs(y)) / large)
    return tl.where(isinf(x) | isinf(y), _INFINITY, large * libdevice.sqrt(1 + ratio * ratio))


@jit
def rhypot(x: tl.tensor, y: tl.tensor) -> tl.tensor:
    return 1 / hypot(x, y)


@jit
def norm3d(x: tl.tensor, y: tl.tensor, z: tl.tensor) -> tl.tensor:
    return hypot(hypot(x, y), z)


@jit
def rnorm3d(x: tl.tensor, y: tl.tensor, z: tl.tensor) -> tl.tensor:
    return 1 / norm3d(x, y, z)


@jit
def norm4d(x: tl.tensor, y: tl.tensor, z: tl.tensor, w: tl.tensor) -> tl.tensor:
    return hypot(hypot(x, y), hypot(z, w))


@jit
def rnorm4d(x: tl.tensor, y: tl.tensor, z: tl.tensor, w: tl.tensor) -> tl.tensor:
    return 1 / norm4d(x, y, z, w)


@jit
def rcbrt(x: tl.tensor) -> tl.tensor:
    return 1 / libdevice.cbrt(x)


# Integers


@jit
def ffs(x: tl.tensor) -> tl.tensor:
    return x.dtype.primitive_bitwidth - libdevice.clz(x & -x)


@jit
def brev(x: tl.tensor) -> tl.tensor:
    bits = _unsigned_bits(x)
    result = tl.zeros_like(bits)
    for _ in range(x.dtype.primitive_bitwidth):
        result = result << 1 | bits & 1
        bits >>= 1
    return result.to(x.dtype)


@jit
def byte_perm(x: tl.tensor, y: tl.tensor, selector: tl.tensor) -> tl.tensor:
    result = 0
    for position in tl.static_range(4):
        choice = selector >> 4 * position
        byte = tl.where((choice & 4) == 0, x, y) >> 8 * (choice & 3) & 0xFF
        result |= byte << 8 * position
    return result


@jit
def mulhi(x: tl.tensor, y: tl.tensor) -> tl.tensor:
    high = tl.umulhi(_unsigned_bits(x), _unsigned_bits(y)).to(x.dtype)
    return high - tl.where(x < 0, y, 0) - tl.where(y < 0, x, 0)


@jit
def mul24(x: tl.tensor, y: tl.tensor) -> tl.tensor:
    return (x << 8 >> 8) * (y << 8 >> 8)


@jit
def sad(x: tl.tensor, y: tl.tensor, z: tl.tensor) -> tl.tensor:
    return tl.where(x > y, x - y, y - x) + z


@jit
def hadd(x: tl.tensor, y: tl.tensor) -> tl.tensor:
    return (x & y) + ((x ^ y) >> 1)


@jit
def rhadd(x: tl.tensor, y: tl.tensor) -> tl.tensor:
    return (x | y) - ((x ^ y) >> 1)


# Special functions


@jit
def exp10(x: tl.tensor) -> tl.tensor:
    return libdevice.pow(tl.full([], 10, x.dtype), x)


@jit
def _sign_of_half_turns(count: tl.tensor) -> tl.tensor:
    return 1 - 2 * (count - 2 * libdevice.floor(count / 2))


@jit
def sinpi(x: tl.tensor) -> tl.tensor:
    whole = libdevice.rint(x)
    return _sign_of_half_turns(whole) * libdevice.sin((x - whole) * _PI)


@jit
def cospi(x: tl.tensor) -> tl.tensor:
    whole = libdevice.rint(x)
    return _sign_of_half_turns(whole) * libdevice.sin((0.5 - tl.abs(x - whole)) * _PI)


@jit
def normcdf(x: tl.tensor) -> tl.tensor:
    return libdevice.erfc(-x / _SQRT_2) / 2


@jit
def _invert_erf(p: tl.tensor, q: tl.tensor) -> tl.tensor:
    """The y with erf(y) = p and erfc(y) = q, for p in [0, 1]: Winitzki's guess, Halley's steps."""
    is_small = p < 0.5
    logarithm = -tl.where(is_small, libdevice.log1p(-p * p), tl.log(q * (2 - q)))
    t = 2 / (_PI * 0.147) - logarithm / 2
    y = tl.sqrt(logarithm / 0.147 / (tl.sqrt(t * t + logarithm / 0.147) + t))
    for _ in range(4):
        excess = tl.where(is_small, tl.erf(y) - p, q - libdevice.erfc(y))
        y -= excess / (2 / _SQRT_PI * tl.exp(-y * y) + y * excess)
    return tl.where(q == 0, _INFINITY, y)


@jit
def erfinv(x: tl.tensor) -> tl.tensor:
    return libdevice.copysign(_invert_erf(tl.abs(x), 1 - tl.abs(x)), x)


@jit
def erfcinv(x: tl.tensor) -> tl.tensor:
    return libdevice.copysign(_invert_erf(tl.abs(1 - x), tl.minimum(x, 2 - x)), 1 - x)


@jit
def normcdfinv(x: tl.tensor) -> tl.tensor:
    return -_SQRT_2 * erfcinv(2 * x)


@jit
def lgamma(x: tl.tensor) -> tl.tensor:
    """Stirling's series at an argument shifted up by 16, reflected for x < 0.5.

    It runs in f64, since the shift cancels most digits near the zeros at 1 and 2.
    """
    wide = x.to(tl.float64)
    z = tl.where(wide < 0.5, 1 - wide, wide)
    shift = tl.zeros_like(z)
    for step in range(16):
        shift += tl.log(z + step)
    z += 16
    r = 1 / (z * z)
    series = (1 / 12 - r * (1 / 360 - r * (1 / 1260 - r * (1 / 1680 - r / 1188)))) / z
    result = (z - 0.5) * tl.log(z) - z + series - shift + 0.9189385332046727  # log(2 pi) / 2
    result = tl.where(wide < 0.5, tl.log(_PI / tl.abs(sinpi(wide))) - result, result)
    return tl.where(isinf(x), _INFINITY, result).to(x.dtype)


@jit
def tgamma(x: tl.tensor) -> tl.tensor:
    wide = x.to(tl.float64)
    sine = sinpi(wide)
    sign = tl.where(wide > 0, 1.0, tl.where(wide == 0, 1 / wide, sine / tl.abs(sine)))
    return (sign * tl.exp(lgamma(wide))).to(x.dtype)


@jit
def _bessel_series(x: tl.tensor, order: tl.constexpr) -> tl.tensor:
    """Its terms are positive, and negligible by the last one for any result that is finite."""
    term = tl.zeros_like(x) + 1
    total = term
    for k in range(1, 640 if x.dtype == tl.float64 else 128):
        term *= x * x / (4 * k * (k + order))
        total += term
    return total


@jit
def cyl_bessel_i0(x: tl.tensor) -> tl.tensor:
    return _bessel_series(x, 0)


@jit
def cyl_bessel_i1(x: tl.tensor) -> tl.tensor:
    return x / 2 * _bessel_series(x, 1)


@jit
def _bessel_near(x: tl.tensor, order: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """J and Y from their power series. Those of Y have harmonic numbers for factors."""
    term = x / 2 if order == 1 else tl.zeros_like(x) + 1
    harmonics = tl.zeros_like(x) + order
    first, weighted = term, term * harmonics
    for k in range(1, 40):
        term *= -x * x / (4 * k * (k + order))
        harmonics += (2 * k + order).to(x.dtype) / (k * (k + order))
        first += term
        weighted += term * harmonics
    second = 2 * (tl.log(x / 2) + 0.5772156649015329) * first - weighted  # Euler's constant
    if order == 1:
        second = tl.where(x == 0, -_INFINITY, second - 2 / x)
    return first, second / _PI


@jit
def _bessel_far(x: tl.tensor, order: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """J and Y from Hankel's expansion."""
    term = tl.zeros_like(x) + 1
    p, q = term, tl.zeros_like(x)
    for k in range(1, 25, 2):
        term *= (4 * order - (2 * k - 1) * (2 * k - 1)) / (8 * k * x)
        q += term
        term *= ((2 * k + 1) * (2 * k + 1) - 4 * order) / (8 * (k + 1) * x)
        p += term
    # Of the phase x - (2 * order + 1) * pi / 4, times sqrt(2). Subtracting would lose digits.
    plus, minus = tl.sin(x) + tl.cos(x), tl.sin(x) - tl.cos(x)
    cosine = minus if order == 1 else plus
    sine = -plus if order == 1 else minus
    scale = 1 / (_SQRT_PI * tl.sqrt(x))
    return scale * (p * cosine - q * sine), scale * (p * sine + q * cosine)


@jit
def _bessel(x: tl.tensor, order: tl.constexpr, kind: tl.constexpr) -> tl.tensor:
    """Of the first or second kind, at |x|. It runs in f64, since the series cancels digits."""
    wide = tl.abs(x.to(tl.float64))
    near, far = _bessel_near(wide, order)[kind - 1], _bessel_far(wide, order)[kind - 1]
    return tl.where(isinf(x), 0.0, tl.where(wide < 13, near, far)).to(x.dtype)


@jit
def j0(x: tl.tensor) -> tl.tensor:
    return _bessel(x, 0, 1)


@jit
def j1(x: tl.tensor) -> tl.tensor:
    return tl.where(x < 0, -1, 1) * _bessel(x, 1, 1)


@jit
def y0(x: tl.tensor) -> tl.tensor:
    return tl.where(x < 0, float("nan"), _bessel(x, 0, 2))


@jit
def y1(x: tl.tensor) -> tl.tensor:
    return tl.where(x < 0, float("nan"), _bessel(x, 1, 2))
