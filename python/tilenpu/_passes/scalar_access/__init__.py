"""Global memory and the scalar unit, which has no atomics, and a cache that is not coherent."""
