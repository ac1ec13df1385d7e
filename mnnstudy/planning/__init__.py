"""From a study file to the runs and stages that it lacks, and what they will cost."""
