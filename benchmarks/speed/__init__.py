"""How fast the simulator is. `python -m benchmarks.speed` prints the figures of the manual."""
