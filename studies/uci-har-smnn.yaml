# Table 2 of the SMNN poster. The base is SMNN as the poster describes it.
#   mnnstudy results uci-har-smnn --table methods
base:
  dataset: uci-har
  method: smnn
  backbone: cnn3-wide
  schedule: linear
  lr: 0.01
  root: {epochs: 30}
  branches: {epochs: 10}
seeds: 3

arms:
  router: {method: flat}
  random-forest: {method: random-forest}
  distilled: {method: distilled}
  resnet18: {method: flat, backbone: resnet18}
  alexnet: {method: flat, backbone: alexnet}
