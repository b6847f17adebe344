"""Builds users' Ascend C with the host's C++ compiler, and runs it on the simulator."""
