"""How each stage of each method trains."""
