"""Compares the timing model's estimates with published measurements of real chips."""
