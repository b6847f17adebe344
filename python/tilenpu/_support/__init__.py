"""Errors, diagnostics, limits and files: what every other folder needs. No MLIR is loaded."""
