"""Features, the surrogate and acquisition: arrays in, arrays out."""
