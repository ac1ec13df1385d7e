# The choices that the paper leaves open, crossed. Its most literal reading is averaged with anchor 0.
# A random hierarchy is the control. It stays fixed, so it is trained once for each loss.
base:
  dataset: cifar100
  backbone: vgg16
seeds: 3

grid:
  branch_loss: [own, averaged]
  anchor: [0.02, 0]
  finetune_hierarchy: [true, false]
  hierarchy: [kmeans, random]
