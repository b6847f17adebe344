"""The passes between `tile` and finished HIVM."""
