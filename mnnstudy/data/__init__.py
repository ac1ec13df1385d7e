"""Data sets: decoded once, split, memory-mapped and augmented in batches."""
