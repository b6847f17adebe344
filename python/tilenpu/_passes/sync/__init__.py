"""Orders the pipes of a core, and the cores of a mixed kernel."""
