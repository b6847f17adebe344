"""Several chips: the memory that they share, and the threads and processes that drive them."""
