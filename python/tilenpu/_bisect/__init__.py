"""`tilenpu-run --bisect`: finds the first pass after which a program goes wrong."""

from tilenpu._bisect.search import Bisection, Finding

__all__ = ["Bisection", "Finding"]
