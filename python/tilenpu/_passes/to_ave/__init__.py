"""Fuses work on tiles into vector functions, for a chip with vector registers."""
