# SMNN against its router on all of Fashion-MNIST, with the arms that show why they differ as they do.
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
  holders: {correction: holders}
  all: {correction: all}
  mixed: {own_share: 0.5}
  mixed-all: {own_share: 0.5, correction: all}
