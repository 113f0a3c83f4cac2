# Bayesian search, ranked by one sub-model's own log loss, so that a trial fits nothing else.
#   salad sweep configs/examples/sub_model_sweep.yaml
base: default
objective: models.logistic_c
trials: 12
tpe:
  models.logistic_c.l1_ratio: {range: [0.1, 1.0]}
  models.logistic_c.smallest_penalty: {log_range: [0.001, 0.1]}
