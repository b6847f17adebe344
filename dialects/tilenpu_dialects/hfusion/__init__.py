"""The `hfusion` dialect: what the vendor adds to linalg."""
