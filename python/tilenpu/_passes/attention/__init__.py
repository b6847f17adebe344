"""Passes for loops that alternate products with work on each score, as attention does."""
