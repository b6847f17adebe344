"""How near the chip's limit kernels run that were written for a GPU."""
