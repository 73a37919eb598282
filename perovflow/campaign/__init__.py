"""The campaign file, the step that advances it, and its results."""
