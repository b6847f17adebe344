"""The `ave` dialect: the 950's vector registers."""
