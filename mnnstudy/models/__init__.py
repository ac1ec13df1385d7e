"""Backbones, the modular network, its hierarchy and its routing."""
