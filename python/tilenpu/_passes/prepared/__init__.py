"""Operands of a dot that the vector cores prepare, such as quantised weights."""
