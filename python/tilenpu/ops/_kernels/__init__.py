"""The Triton source of the operators."""
