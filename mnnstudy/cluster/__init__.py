"""Ray: start it, and have Tune schedule stages on it."""
