"""From Triton's IR, as its frontend leaves it, to `tile`. `convert` has the order of the passes."""
