"""Programs: how they are made, saved and run."""
