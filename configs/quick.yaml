# `paper` in miniature, for the demo and the tests.
extends: paper
sets:
  important:
    importance: {keep: 150, trees: 300}
models:
  logistic_a: {bags: 4, penalties: 20}
  logistic_b: {bags: 4, penalties: 20}
  logistic_c: {bags: 4, penalties: 20}
  logistic_pca: {bags: 4, penalties: 20}
  xgboost: {rounds: 40, parallel_trees: 4, row_share: 0.5, learning_rate: 0.1, patience: 10}
  network_a: {epochs: 30, patience: 10, learning_rate: 0.005}
  network_b: {epochs: 30, patience: 10, learning_rate: 0.005}
  naive_bayes: {bags: 100, row_share: 0.25, features_per_bag: 4}
  catboost_a: {iterations: 150, learning_rate: 0.03, rows_per_iteration: 200}
  catboost_b: {iterations: 150, learning_rate: 0.03, rows_per_iteration: 200}
  fuzzy_forest: {trees: 500}
