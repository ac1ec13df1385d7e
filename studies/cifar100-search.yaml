# A search over the paper's three settings and two toggles, with the short recipe.
base:
  dataset: cifar100
  backbone: vgg16
  recipe: fast
seeds: 2
keep: best  # a run's weights are 0.3 to 1.2 GB

search:
  trials: 60
  sampler: tpe
  pruner: median
  confirm: 3
  space:
    K: {min: 5, max: 20}
    gamma: {min: 1, max: 6}
    lambda: {min: 1e-4, max: 1e-1, log: true}
    finetune_hierarchy: [true, false]
    center_loss: [true, false]
