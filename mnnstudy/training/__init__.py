"""The one training loop, with its schedules, optimisers and GPU path."""
