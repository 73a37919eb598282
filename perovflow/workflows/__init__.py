"""Recipes, the runner that takes them through a store, and their jobflow flows."""
