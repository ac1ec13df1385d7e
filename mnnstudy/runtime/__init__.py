"""What trains a stage on a machine: its engine, its checkpoints, and its publishing."""
