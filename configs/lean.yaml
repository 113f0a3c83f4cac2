# The four quickest sub-models of `default`, which score about the same, for experiments that take seconds.
extends: default
models:
  logistic_a: null
  logistic_b: null
  logistic_c: null
  logistic_pca: null
  xgboost: null
  network_a: null
  network_b: null
  catboost_a: null
  catboost_b: null
  fuzzy_forest: null
  naive_bayes: {stack_share: 25}
  margin_ridge: {stack_share: 22}
  wide_ridge: {stack_share: 33}
  goal_model: {stack_share: 20}
