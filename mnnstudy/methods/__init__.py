"""A folder for each method. Its `__init__` needs no torch, and gives `METHOD`; the rest trains."""
