# One sub-model changes, so only it is refitted:
#   salad backtest --config configs/examples/changed_sub_model.yaml --seasons 2011-2019
extends: default
models:
  logistic_c: {set: team_roster, l1_ratio: 0.2}
