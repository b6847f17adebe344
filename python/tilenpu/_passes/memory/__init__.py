"""Turns tensors into buffers, and gives buffers addresses."""
