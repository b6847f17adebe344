"""Whole programs: several kernels, and the host function that launches them in order."""
