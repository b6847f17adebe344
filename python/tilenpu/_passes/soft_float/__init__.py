"""What the scalar unit has no instruction for, computed with 64-bit integers."""
