"""What can be computed of a compound, each in a file of its own. `registry` lists them."""
