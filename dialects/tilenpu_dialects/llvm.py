"""Empty on purpose: the bindings find it first, and so skip their own large module for `llvm`.

Every launch builds ops of that dialect, but only by name.
"""
