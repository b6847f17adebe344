"""Optional passes that make a kernel written for a GPU cheaper on this chip."""
