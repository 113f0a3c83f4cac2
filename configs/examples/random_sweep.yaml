# Eight seeded draws.
#   salad sweep configs/examples/random_sweep.yaml
base: default
trials: 8
seed: 1
random:
  models.logistic_c.set: [key, team_roster]
  models.logistic_c.l1_ratio: {range: [0.1, 1.0]}
  stack.shrinkage: {log_range: [30, 3000]}
