"""Completes HIVM that leaves choices to the compiler: composite ops, layouts and core types."""
