"""Emitted Ascend C against the HIVM that it came from."""
