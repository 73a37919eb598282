"""A search over a space: its file, its loop, its picks and its results."""
