"""Tile-to-tile passes that cut tiles into parts: to fit the chip, or to share the work."""
