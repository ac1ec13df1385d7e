# The methods of the paper's Table 1 at a laptop's scale: the small backbone and short schedules.
# Give it part of CIFAR-100 with base.dataset=FILE.npz.
base:
  dataset: cifar100
  backbone: small
  schedule: linear
  root: {epochs: 16}
  branches: {epochs: 0}
  joint: {epochs: 6}

arms:
  flat: {method: flat}
  error-driven: {method: error-driven, grow.epochs: 3}
  tree-cnn: {method: tree-cnn, grow.epochs: 3}
  hcvi: {method: hcvi, branches.epochs: 6}
  vt-cnn: {method: vt-cnn}
  sef: {method: sef}
  ensemble: {method: ensemble}
  # Its new last layers get few steps here, so at the usual rates it ends far behind its root.
  hd-cnn: {method: hd-cnn, branches: {epochs: 6, lr: 0.1}, joint: {epochs: 3, lr: 0.01}}
