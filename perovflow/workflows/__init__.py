"""jobflow Makers."""
