"""Intervals, effects and tables, computed from one row per run."""
