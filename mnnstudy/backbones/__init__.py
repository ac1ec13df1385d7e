"""A module for each backbone, whose `build` gives a trunk and a head."""
