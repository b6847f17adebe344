"""Operators that several ranks of a node call together."""
