"""How near the chip's limit vector kernels run that were written for a GPU."""
