"""Supercells, orderings, tilts and the perovskite test."""
