"""Figures and the dashboard page."""
