"""Passes that turn another compiler's IR into `tile`."""
