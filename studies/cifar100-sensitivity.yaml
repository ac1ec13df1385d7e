# Section 4.6 and Figure 5 of the paper: K, gamma and lambda, one at a time.
base:
  dataset: cifar100
  backbone: vgg16
  K: 10
  gamma: 4
  lambda: 5e-3
seeds: 3

sensitivity:
  K: [5, 10, 15, 20]
  gamma: [1, 2, 3, 4, 5, 6]
  lambda: [1e-4, 5e-4, 1e-3, 5e-3, 1e-2, 5e-2, 1e-1]
