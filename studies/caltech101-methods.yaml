# The Caltech-101 column of the paper's Table 1. The base is MNN-CH.
#   mnnstudy results caltech101-methods --table methods
base:
  dataset: caltech101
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
