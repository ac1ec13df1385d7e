"""The process that runs a study: what trains next, and the records of how it went."""
