"""Overlaps the cube's work of one iteration with the vector cores' work of another."""
