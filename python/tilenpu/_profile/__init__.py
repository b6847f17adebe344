"""The profiler: shows what the timing model estimates of a launch, as text, a trace or a page."""
