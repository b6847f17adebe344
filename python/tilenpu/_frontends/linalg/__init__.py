"""The frontend for kernels in linalg and hfusion, and for linalg ops on tiles."""
