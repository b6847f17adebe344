"""Overlaps work of one iteration of a loop with that of another."""
