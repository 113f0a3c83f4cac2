# Every combination: six trials, for which one sub-model is fitted in three ways.
#   salad sweep configs/examples/grid_sweep.yaml
base: default
grid:
  models.logistic_c.l1_ratio: [0.1, 0.5, 1]
  stack.shrinkage: [100, 1000]
