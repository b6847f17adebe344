"""The symbols of `tt.extern_elementwise` that stand for an upstream op."""

_SAME_NAME = """
    acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp2 expm1
    floor fma log log10 log1p log2 round rsqrt sin sinh sqrt tan tanh trunc
"""

# `__nv_NAME` on f64, and `__nv_NAMEf` on narrower floats.
FLOAT_FUNCTIONS = {name: f"math.{name}" for name in _SAME_NAME.split()} | {
    "fabs": "math.absf",
    "fdivide": "arith.divf",
    "fmod": "arith.remf",
    "pow": "math.powf",
    "rint": "math.roundeven",
}

INTEGER_FUNCTIONS = {"clz": "math.ctlz", "popc": "math.ctpop"}

OPS_BY_SYMBOL = {
    f"__nv_{name}{suffix}": op for name, op in FLOAT_FUNCTIONS.items() for suffix in ("", "f")
} | {f"__nv_{name}": op for name, op in INTEGER_FUNCTIONS.items()}
