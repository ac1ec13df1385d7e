# Table 1 of the SMNN poster. The base is SMNN as the poster describes it.
#   mnnstudy results fashion-mnist-smnn --table methods
base:
  dataset: fashion-mnist
  method: smnn
  backbone: cnn3
  augment: none
  schedule: linear
  root: {epochs: 12}
  branches: {epochs: 4}
seeds: 3

arms:
  router: {method: flat}
  random-forest: {method: random-forest}
  # These three want a GPU.
  distilled: {method: distilled, backbone: cnn3-wide, augment: crop-flip, root.epochs: 60}
  resnet18: {method: flat, backbone: resnet18, augment: crop-flip, root.epochs: 60}
  alexnet: {method: flat, backbone: alexnet, augment: crop-flip, root.epochs: 60, lr: 0.01}
