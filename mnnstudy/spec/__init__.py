"""From YAML to frozen, validated settings. Nothing here imports torch."""
