"""The collectives in the timing model, and that model against boards."""
