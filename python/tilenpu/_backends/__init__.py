"""Adapters through which other frameworks reach the compiler."""
