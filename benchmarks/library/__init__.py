"""Compares the built-in ops with the vendor's device library: in what they do, and in speed."""
