"""The campaign file: its keys, its site file, and how both are read."""
