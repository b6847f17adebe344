"""Kernels of the usual kinds, with inputs and references, to measure a pass on."""
