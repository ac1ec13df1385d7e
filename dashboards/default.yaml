# The panels of a study's dashboard, from top to bottom. One with nothing to show is left out.
panels:
  - findings
  - sensitivity
  - ablation
  - hierarchy
  - trials
