"""The three papers' own methods, and the commands that reproduce them."""
