# The CIFAR-10 column of the paper's Table 1. The base is MNN-CH.
#   mnnstudy results cifar10-methods --table methods
base:
  dataset: cifar10
  backbone: vgg16
seeds: 3

arms:
  vgg16: {method: flat}
  error-driven: {method: error-driven}
  tree-cnn: {method: tree-cnn}
  hcvi: {method: hcvi}
  vt-cnn: {method: vt-cnn}
  sef: {method: sef}
  ensemble: {method: ensemble}
  hd-cnn: {method: hd-cnn}
