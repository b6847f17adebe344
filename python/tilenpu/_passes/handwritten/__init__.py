"""Passes for what people write in HIVM and our own lowering never emits."""
