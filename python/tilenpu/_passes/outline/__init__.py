"""Moves work on tiles into functions that the vector pipe runs as one instruction each."""
