"""Saves computing on the masked end of a long row, as of 5,120 elements in a block of 8,192."""
