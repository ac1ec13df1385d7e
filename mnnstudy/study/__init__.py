"""The driver and the Python API: the one place that wires the other packages together."""
