# Few, heavy stages on tiny images: unlike the quickstart and unlike CIFAR-100.
base:
  dataset: digits
  backbone: vgg16
  lr: 0.02
  root.epochs: 4
  joint.epochs: 3
grid:
  K: [2, 4]
  gamma: [1, 4]
