# One page with the paper's tables and figures: Tables 1 to 3, Figure 5 and section 4.7.
pages:
  Paper: [findings, methods, ablation, sensitivity, groups, cost]
