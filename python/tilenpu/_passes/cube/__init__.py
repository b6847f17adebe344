"""Passes that put dots on the cube core."""
