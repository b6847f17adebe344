"""The Triton backend. `import triton` imports `compiler` and `driver`, so both load little."""

# Triton looks for our classes while it is being imported, which fails if that happens halfway
# through one of our modules. Importing it here lets it run those modules from their start.
import triton  # noqa: F401
