# The article's 11 sub-models and stacker, with every number that it states.
first_layer: season_held_out
target: result
features:
  expected_goals: [empirical_paper, parametric]
models:
  logistic_a: {kind: bagged_lasso, set: team, bags: 100, penalties: 100, folds: 5}
  logistic_b: {kind: bagged_lasso, set: roster, bags: 100, penalties: 100, folds: 5}
  logistic_c: {kind: bagged_lasso, set: key, bags: 100, penalties: 100, folds: 5}
  logistic_pca: {kind: bagged_lasso, set: components, bags: 100, penalties: 100, folds: 5}
  xgboost:
    kind: xgboost
    set: important
    rounds: 500
    parallel_trees: 24
    row_share: 0.05
    feature_share: 0.5
    depth: 6
    patience: 30
    validation_share: 0.1
  network_a:
    {kind: network, set: team_roster, hidden: 48, dropout: 0.5, batch_size: 50, epochs: 2000, patience: 50, validation: redrawn}
  network_b:
    {kind: network, set: key, hidden: 12, dropout: 0.5, batch_size: 50, epochs: 2000, patience: 50, validation: redrawn}
  naive_bayes: {kind: naive_bayes, set: team_roster, bags: 1000, row_share: 0.05, features_per_bag: 8}
  catboost_a: {kind: catboost, set: all, iterations: 20000, rows_per_iteration: 50, depth: 4}
  catboost_b: {kind: catboost, set: key, iterations: 20000, rows_per_iteration: 50, depth: 4}
  fuzzy_forest: {kind: fuzzy_forest, set: team_roster, memberships: 5, trees: 25000, rows_per_tree: 50, features_per_tree: 48}
stack: {method: lasso, bags: 10}
