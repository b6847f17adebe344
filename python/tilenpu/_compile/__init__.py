"""The standard pipeline: its options, its passes in order, and the cache of what it gave."""
