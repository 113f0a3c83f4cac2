# The article's 11 sub-models and three ridges. Each sees the ratings in `key` beside a view of its own.
# Tuned on seasons up to 2019-20, where the ratings are in-sample, so the shares are more even than their optimum there.
first_layer: walk_forward
train_seasons: 12
season_weight: 0.9
target: margin
features:
  expected_goals: [boosted, empirical, parametric]
  average_expected_goals: true
sets:
  # Every sub-model's set includes this one, so a feature added to it reaches them all.
  key: [core, key]
  wide: [key, rates]
  with_box_scores: [key, box_scores]
  with_goals: [key, goals]
  with_players: [key, players]
  with_plays: [key, plays]
  with_roster: [key, roster]
  components: {features: [key, team, roster], components: 15, importance: null}
  wide_components: {features: [wide], components: 16}
  scored_key: {features: [key], linear_score: 1000}
  scored_form: {features: [key, form], linear_score: 1000}
  scored_players: {features: [key, players], linear_score: 1000}
  scored_wide: {features: [wide], linear_score: 2000}
  # For sub-models of your own. Home-minus-away features suit a signal this weak, and are a seventh of the matrix.
  all: [diff.*, game.*]
  important:
    features: [team, players, form]
    importance: {keep: 30, trees: 150, rows_per_tree: 1000, features_per_tree: 6}
# The shares add up to 100.
models:
  logistic_a: &elastic_net
    {kind: bagged_lasso, set: with_box_scores, bags: 8, penalties: 8, smallest_penalty: 0.005, l1_ratio: 0.2, stack_share: 4}
  logistic_b: {<<: *elastic_net, set: with_players}
  logistic_c: {<<: *elastic_net, set: wide}
  logistic_pca: {<<: *elastic_net, set: components}
  xgboost:
    kind: xgboost
    set: scored_wide
    rounds: 60
    parallel_trees: 1
    row_share: 0.3
    feature_share: 1.0
    depth: 2
    learning_rate: 0.08
    bins: 64
    min_child_weight: 50.0
    min_split_loss: 4.0
    patience: null
    stack_share: 2
  network_a: &network
    kind: network
    set: with_plays
    hidden: 48
    start: linear
    epochs: 20
    batch_size: 200
    learning_rate: 0.03
    decay: 0.01
    dropout: 0.1
    l2: 0.003
    patience: null
    stack_share: 12
  network_b: {<<: *network, set: with_roster, hidden: 12, stack_share: 10}
  naive_bayes:
    {kind: naive_bayes, set: wide_components, bags: 10, row_share: 0.8, features_per_bag: 16, shared_variance: true, stack_share: 6}
  catboost_a: &catboost
    {kind: catboost, set: scored_form, iterations: 80, learning_rate: 0.08, rows_per_iteration: null, depth: 2, borders: 32, stack_share: 2}
  catboost_b: {<<: *catboost, set: scored_key, depth: 3, stack_share: 3}
  fuzzy_forest:
    {kind: fuzzy_forest, set: scored_players, trees: 120, rows_per_tree: 1000, features_per_tree: 24, min_leaf: 60, stack_share: 3}
  margin_ridge: {kind: ridge, set: key, penalty: 1000.0, stack_share: 16}
  wide_ridge: {kind: ridge, set: wide, penalty: 2000.0, stack_share: 22}
  goal_model: {kind: ridge, set: with_goals, penalty: 1000.0, stack_share: 8}
stack: {method: shrunk, bags: 10, max_share: 0.35}
