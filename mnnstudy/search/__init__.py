"""Designs and samplers, which turn a study into trials."""
