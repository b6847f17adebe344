"""`tilenpu.tune`: searches a kernel's tile sizes and options on the timing model."""

from tilenpu._tuning.search import tune

__all__ = ["tune"]
