"""Runs several kernels of one program each as a single kernel."""

import triton
import triton.language as tl


def in_turn(kernels: tl.constexpr, arguments):
    """It is wrapped in `triton.jit` once for each name that its launches get."""
    for k in tl.static_range(len(arguments)):
        kernels[k](*arguments[k])
        tl.debug_barrier()


def named(name):
    return triton.jit(in_turn, repr=lambda _: name, debug=True)
