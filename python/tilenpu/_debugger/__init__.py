"""Shows the values inside a Triton kernel: to pdb, to `tilenpu.capture` and to the trap for NaN.

All three put *probes* into a copy of the kernel, which is compiled like any other and logs them in
global memory. It runs beside the real launch, on the same data, and leaves memory as it found it.
"""
