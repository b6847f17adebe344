"""How long the compiler takes."""
